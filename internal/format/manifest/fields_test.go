package manifest

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

func TestDecodeLowerHexAcceptsOnlyTheSixteenDigits(t *testing.T) {
	for place := range 64 {
		for b := range 256 {
			digits := []byte(strings.Repeat("0123456789abcdef", 4))
			digits[place] = byte(b)
			var sum model.Sum
			accepted := decodeLowerHex(&sum, digits)
			require.Equal(t, strings.IndexByte("0123456789abcdef", byte(b)) >= 0, accepted, "%q", digits)
			if accepted {
				require.Equal(t, string(digits), hex.EncodeToString(sum[:]))
			}
		}
	}
}
