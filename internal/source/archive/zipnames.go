package archive

import (
	"archive/zip"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

const unicodePathTag = 0x7075

// decodeZipName returns a member's name with slashes as separators, from its Unicode Path field if it has one.
func decodeZipName(member *zip.File) (string, error) {
	unicode := getUnicodePath(member.Extra)
	if unicode != "" && !isEqualIgnoringEncoding(member.Name, unicode) {
		return "", fmt.Errorf("the member has a different Unicode Path field, %s, which only some programs use", quoteMemberName(unicode))
	}
	name := cmp.Or(unicode, member.Name)
	switch {
	case !isCreatedOnWindows(member):
		return name, nil
	case utf8.ValidString(name) || !hasBackslashAfterHighByte(name):
		return strings.ReplaceAll(name, `\`, "/"), nil
	case strings.Contains(name, "/"): // The separator is a slash, so the backslash is the second byte of a character.
		return name, nil
	}
	return "", errors.New("the name has an unknown encoding, in which a backslash may be part of a character; " +
		"specify the encoding and extract the zip, as in bsdtar -xf FILE --options hdrcharset=CP932")
}

func isCreatedOnWindows(member *zip.File) bool {
	// The creator system id of NTFS is 10 in PKWARE's specification and 11 in Info-ZIP.
	const fat, ntfs, infoZipNTFS, vfat = 0, 10, 11, 14
	return slices.Contains([]uint16{fat, ntfs, infoZipNTFS, vfat}, member.CreatorVersion>>8)
}

func hasBackslashAfterHighByte(name string) bool {
	for i := 1; i < len(name); i++ {
		if name[i] == '\\' && name[i-1] >= utf8.RuneSelf {
			return true
		}
	}
	return false
}

// escapesOnWindows reports whether name escapes if a backslash is a separator and a drive letter is absolute.
func escapesOnWindows(name string) bool {
	slashed := strings.ReplaceAll(name, `\`, "/")
	_, inside := relpath.Clean(slashed)
	return !inside || len(slashed) > 2 && slashed[1:3] == ":/"
}

// getUnicodePath returns the name in an Info-ZIP Unicode Path field, which unzip prefers to the header's name.
func getUnicodePath(extra []byte) (name string) {
	const versionAndCRC = 5
	for len(extra) >= 4 {
		tag, size := binary.LittleEndian.Uint16(extra), min(int(binary.LittleEndian.Uint16(extra[2:])), len(extra)-4)
		if tag == unicodePathTag && size > versionAndCRC {
			name += string(extra[4+versionAndCRC : 4+size]) // A duplicate field is concatenated, so the result matches no name.
		}
		extra = extra[4+size:]
	}
	return name
}

// isEqualIgnoringEncoding reports whether a name in a legacy code page and a name in UTF-8 differ only in non-ASCII characters.
// The code pages differ in their lead bytes, and a trail byte may be in the ASCII range.
func isEqualIgnoringEncoding(encoded, unicode string) bool {
	singleBytes := func(byte) bool { return false }
	shiftJIS := func(b byte) bool { return b > 0x80 && b < 0xa0 || b >= 0xe0 }
	big5OrGBK := func(b byte) bool { return b > 0x80 }
	expected := maskNonASCII(unicode, singleBytes)
	return maskNonASCII(encoded, singleBytes) == expected || maskNonASCII(encoded, shiftJIS) == expected ||
		maskNonASCII(encoded, big5OrGBK) == expected
}

// maskNonASCII replaces each run of non-ASCII characters with one ?.
// ? and _ count as non-ASCII, because they replace characters that are missing from a code page.
func maskNonASCII(name string, isLeadByte func(byte) bool) string {
	const minTrailByte = '@' // A trail byte is never a dot or a slash.
	masked := make([]byte, 0, len(name))
	for i := 0; i < len(name); i++ {
		b := name[i]
		if b < utf8.RuneSelf && b != '?' && b != '_' {
			masked = append(masked, b)
			continue
		}
		if isLeadByte(b) && i+1 < len(name) && name[i+1] >= minTrailByte {
			i++
		}
		if len(masked) == 0 || masked[len(masked)-1] != '?' {
			masked = append(masked, '?')
		}
	}
	return string(masked)
}
