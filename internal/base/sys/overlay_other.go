//go:build !linux

package sys

import "errors"

// Only Linux has overlayfs.

func CanMount() bool                         { return false }
func ProbeOverlayMount(string) error         { return errors.ErrUnsupported }
func IsOverlayInUse(string, Overlay) bool    { return false }
func IsReadOnly(string) bool                 { return false }
func Unmount(string) error                   { return errors.ErrUnsupported }
func ReadOverlaySource(string) string        { return "" }
func HasOverlayFrom(string) bool             { return false }
func ReadBootID() (string, error)            { return "", errors.ErrUnsupported }
func ReadDiskSequence(uint32) string         { return "" }
func (FD) IsOverlay() bool                   { return false }
func (FD) MountOverlay(Overlay) error        { return errors.ErrUnsupported }
func (FD) MakeWhiteout(string) error         { return errors.ErrUnsupported }
func (FD) HasAttribute(string) (bool, error) { return false, errors.ErrUnsupported }
func (FD) AddAttribute(string) error         { return errors.ErrUnsupported }
