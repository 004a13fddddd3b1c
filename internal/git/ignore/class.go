package ignore

import "strings"

// namedClasses contains the first and the last byte of each range in a class such as [:digit:].
var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
	"punct": "!/:@[`{~", "space": "\t\n\r\r  ", "upper": "AZ", "xdigit": "09AFaf",
}

type byteSet [256]bool

func (s *byteSet) addRange(first, last byte) {
	for b := int(first); b <= int(last); b++ {
		s[b] = true
	}
}

// translateClass parses the text after a "[", and returns the class as plain ranges, since doublestar supports
// neither named classes nor a leading "]". class is "" if it is malformed or matches nothing.
func translateClass(text string) (class, rest string) {
	negated := strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^")
	if negated {
		text = text[1:]
	}
	members, rest, closed := parseClassMembers(text)
	if !closed {
		return "", ""
	}
	matches := func(b int) bool { return b < len(members) && b != '/' && members[b] != negated }
	var ranges []byte
	for b := 1; b < len(members); b++ {
		if !matches(b) {
			continue
		}
		ranges = append(appendLiteral(ranges, byte(b)), '-')
		for matches(b + 1) {
			b++
		}
		ranges = appendLiteral(ranges, byte(b))
	}
	if len(ranges) == 0 {
		return "", ""
	}
	return "[" + string(ranges) + "]", rest
}

func parseClassMembers(text string) (members byteSet, rest string, closed bool) {
	var rangeStart byte // Zero if no range can start at this position.
	nextClose := -1
	for offset := 0; offset < len(text); offset++ {
		if text[offset] == ']' && offset > 0 {
			return members, text[offset+1:], true
		}
		if strings.HasPrefix(text[offset:], "[:") {
			if nextClose < offset {
				nextClose = offset + strings.IndexByte(text[offset:], ']')
			}
			if nextClose < offset {
				break
			}
			if name, named := strings.CutSuffix(text[offset+2:nextClose], ":"); named {
				bounds, known := namedClasses[name]
				if !known {
					break
				}
				for ; bounds != ""; bounds = bounds[2:] {
					members.addRange(bounds[0], bounds[1])
				}
				offset, rangeStart = nextClose, 0
				continue
			}
		}
		isRange := text[offset] == '-' && rangeStart != 0 && offset+1 < len(text) && text[offset+1] != ']'
		if isRange {
			offset++
		}
		if text[offset] == '\\' && offset+1 < len(text) {
			offset++
		}
		if isRange {
			members.addRange(rangeStart, text[offset])
			rangeStart = 0
		} else {
			members[text[offset]] = true
			rangeStart = text[offset]
		}
	}
	return members, "", false
}
