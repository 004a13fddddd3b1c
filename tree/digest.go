package tree

import (
	"cmp"
	"encoding/hex"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// Algorithm names a content hash. The empty value means BLAKE3.
type Algorithm string

// The supported hash algorithms.
const (
	BLAKE3 Algorithm = "blake3"
	SHA256 Algorithm = "sha256"
)

// ParseAlgorithm validates the name of a hash algorithm, in any letter case. The empty name is BLAKE3.
func ParseAlgorithm(name string) (Algorithm, error) {
	algorithm := cmp.Or(Algorithm(strings.ToLower(name)), BLAKE3)
	if algorithm != BLAKE3 && algorithm != SHA256 {
		return "", usage.NewUnknownError("hash", algorithm, []Algorithm{BLAKE3, SHA256})
	}
	return algorithm, nil
}

// Sum is a hash value.
type Sum [32]byte

// Digest identifies content. It is comparable with ==, and is formatted, in JSON too, as "blake3:HEX".
// The zero Digest means no digest. Create a Digest with [NewDigest] or [ParseDigest].
type Digest struct {
	// Algorithm is empty in a digest that was parsed from hex digits without a prefix.
	Algorithm Algorithm
	Sum       Sum
	isSet     bool
}

// NewDigest returns the digest with this algorithm and sum.
func NewDigest(algorithm Algorithm, sum Sum) Digest {
	return Digest{Algorithm: cmp.Or(algorithm, BLAKE3), Sum: sum, isSet: true}
}

// ParseDigest reads "blake3:HEX", "sha256:HEX" or "HEX", in any letter case.
func ParseDigest(value string) (Digest, error) {
	digest := Digest{isSet: true}
	digits := strings.TrimSpace(value)
	if name, rest, _ := strings.Cut(digits, ":"); name != "" && name != digits {
		var err error
		if digest.Algorithm, err = ParseAlgorithm(name); err != nil {
			return Digest{}, err
		}
		digits = rest
	}
	sum, err := hex.DecodeString(digits)
	if err != nil || len(sum) != len(digest.Sum) {
		return Digest{}, usage.Errorf("%.100q is not a digest: expected 64 hex digits, after an optional blake3: or sha256:",
			value)
	}
	digest.Sum = Sum(sum)
	return digest, nil
}

// IsZero reports whether d is the zero Digest. It is false for a parsed digest of 64 zeros.
func (d Digest) IsZero() bool { return d == Digest{} }

// Hex returns the sum without the algorithm, which is a snapshot's directory name in a store.
func (d Digest) Hex() string { return hex.EncodeToString(d.Sum[:]) }

func (d Digest) String() string {
	switch {
	case d.IsZero():
		return ""
	case d.Algorithm == "":
		return d.Hex()
	}
	return string(d.Algorithm) + ":" + d.Hex()
}

// MarshalText formats d as String does.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is the inverse of MarshalText. Empty text is the zero Digest.
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*d = Digest{}
		return nil
	}
	parsed, err := ParseDigest(string(text))
	if err == nil {
		*d = parsed
	}
	return err
}

// Accepts reports whether actual matches the pin d. A pin without an algorithm matches either algorithm.
func (d Digest) Accepts(actual Digest) bool {
	return !actual.IsZero() && d.Sum == actual.Sum && (d.Algorithm == "" || d.Algorithm == actual.Algorithm)
}
