// Package exportfile reads and writes the .tar.zst of store export. Its members are regular files, in this order:
//
//	snapfreeze-export         the text "snapfreeze-export 1\n"
//	ALGORITHM-HEX.manifest    for each snapshot, before its base
//	ALGORITHM-HEX.task        directly after the manifest, if that lists a task file
//	PREFIX                    each distinct content, named by a unique prefix of its hash in hex
//
// The package checks only this structure. The caller verifies each member against a digest.
package exportfile

import (
	"github.com/snapfreeze/snapfreeze/tree"
)

const (
	headerName = "snapfreeze-export"
	headerText = headerName + " 1\n"

	manifestSuffix = ".manifest"
	taskSuffix     = ".task"

	// MaxManifestBytes is the size limit of one manifest, which is enough for about 10 million entries.
	MaxManifestBytes = 2 << 30
)

func formatMemberName(digest tree.Digest, suffix string) string {
	return string(digest.Algorithm) + "-" + digest.Hex() + suffix
}
