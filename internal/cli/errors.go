package cli

import (
	"fmt"
	"io/fs"

	"github.com/snapfreeze/snapfreeze/display"
)

// usageError is an invalid command line. Like the library's errors for invalid options, it matches fs.ErrInvalid.
type usageError string

func (e usageError) Error() string        { return string(e) }
func (e usageError) Is(target error) bool { return target == fs.ErrInvalid }

func usageErrorf(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// newUnknownError returns the usage error for a value of parameter that is not in valid.
func newUnknownError[Value ~string](parameter string, value Value, valid []Value) error {
	return usageError(display.FormatUnknown(parameter, value, valid))
}
