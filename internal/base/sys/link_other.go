//go:build !linux && !darwin

package sys

import "errors"

// Link is not supported on this platform.
func (FD) Link(string, FD, string) error { return errors.ErrUnsupported }
