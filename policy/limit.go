package policy

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// Limit is the largest count or size that a policy accepts.
type Limit int64

// NoLimit disables a limit.
const NoLimit Limit = math.MaxInt64

// The highest default limits of any preset.
const (
	DefaultMaxTotalSize Limit = 1 << 40
	DefaultMaxEntries   Limit = model.DefaultMaxEntries
)

func isNone(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "none") }

// ParseSize reads "10MiB", "10 MB", "500k", "1.5G", "1048576" or "none". Units without an i are decimal.
func ParseSize(value string) (*Limit, error) {
	if isNone(value) {
		return new(NoLimit), nil
	}
	if strings.Contains(value, ",") {
		return nil, usage.Errorf("size %q has a comma, which could be a decimal or a thousands separator; write 1.5MB or 1500kB",
			value)
	}
	// ParseBytes uses floating point, and returns one byte too few for 4.1MB.
	size, err := humanize.ParseBigBytes(strings.TrimSpace(value))
	if err != nil || !size.IsInt64() {
		return nil, usage.Errorf("invalid size %q; expected a value such as 10MiB, 500k or 1048576, or none", value)
	}
	if number, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil && number != math.Trunc(number) {
		return nil, usage.Errorf("size %q is not an integer number of bytes; add a unit, as in 1.5MB", value)
	}
	return new(Limit(size.Int64())), nil
}

func parseCount(value string) (*Limit, error) {
	if isNone(value) {
		return new(NoLimit), nil
	}
	value = strings.TrimSpace(value)
	count, err := strconv.ParseInt(strings.NewReplacer(",", "", "_", "").Replace(value), 10, 64)
	if err != nil || count < 0 || strings.Contains(value, ",") && humanize.Comma(count) != value {
		return nil, usage.Errorf("invalid count %q; expected a non-negative integer, or none", value)
	}
	return new(Limit(count)), nil
}
