package manifest

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// unescapeField is the inverse of appendEscaped, and accepts only its output. The result is valid until the next call.
func (p *parser) unescapeField(field []byte) ([]byte, error) {
	if isPlain(field) {
		return field, nil
	}
	raw := p.scratch[:0]
	for rest := field; len(rest) > 0; {
		if rest[0] != '%' || len(rest) < 3 {
			raw, rest = append(raw, rest[0]), rest[1:]
			continue
		}
		decoded, err := hex.AppendDecode(raw, rest[1:3])
		if err != nil {
			break // The comparison below rejects the field.
		}
		raw, rest = decoded, rest[3:]
	}
	p.scratch = raw
	if bytes.IndexByte(raw, 0) >= 0 || !bytes.Equal(appendEscaped(nil, raw), field) {
		return nil, p.Errorf("bad escaping in %.200q: %% and the bytes outside 0x21-0x7E, "+
			"and only those, are %%XX in upper case", field)
	}
	return raw, nil
}

func isPlain(field []byte) bool {
	for _, b := range field {
		if needsEscape(b) {
			return false
		}
	}
	return true
}

// parseNumber accepts decimal digits with no sign and no leading zero.
func parseNumber(digits []byte) (int64, bool) {
	number, err := strconv.ParseUint(string(digits), 10, 63)
	return int64(number), err == nil && (digits[0] != '0' || len(digits) == 1)
}

// cutField splits line at its first space. It is like bytes.Cut, but specialized for a one-byte separator.
func cutField(line []byte) (field, rest []byte, found bool) {
	if end := bytes.IndexByte(line, ' '); end >= 0 {
		return line[:end], line[end+1:], true
	}
	return line, nil, false
}

// decodeLowerHex decodes lower-case hex digits. It dominates the time to read a manifest, so it checks and decodes
// eight digits at once.
func decodeLowerHex(sum *model.Sum, field []byte) bool {
	if len(field) != 2*len(sum) {
		return false
	}
	const eachByte = 0x0101010101010101
	var mismatch uint64
	for i := 0; i < len(sum); i += 4 {
		digits := binary.BigEndian.Uint64(field[2*i:])
		// Letters have bit 6 set. A byte is a digit if its value is under 16 and encodes back to the same byte.
		values := digits&(0x0f*eachByte) + 9*(digits>>6&eachByte)
		isLetter := (values + 6*eachByte) >> 4 & eachByte
		encoded := values + '0'*eachByte + ('a'-'0'-10)*isLetter
		mismatch |= encoded ^ digits | values&(0x10*eachByte)

		values = (values | values>>4) & 0x00ff00ff00ff00ff
		values = (values | values>>8) & 0x0000ffff0000ffff
		binary.BigEndian.PutUint32(sum[i:], uint32(values|values>>16))
	}
	return mismatch == 0
}
