package gitinit

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// IsPack is a relpath.Filter that selects the pack files of the repository.
func IsPack(dir, name string, _ bool) bool { return dir == packDir && strings.HasSuffix(name, ".pack") }

// listPacks returns the pack file path for each pack index of the repository in parent.
func listPacks(parent *disk.Root) (paths []string) {
	for _, name := range parent.TryListNames(packDir) {
		if stem, isIndex := strings.CutSuffix(name, ".idx"); isIndex {
			paths = append(paths, packDir+"/"+stem+".pack")
		}
	}
	return paths
}

// SumPackSizes returns the total size of the packs that Create wrote in parent.
func SumPackSizes(parent *disk.Root) (size int64) {
	for _, path := range listPacks(parent) {
		stat, _ := parent.FD.StatAt(path) // A missing pack has size 0.
		size += stat.Size
	}
	return size
}

// VerifyPacks reports whether the checksum of each pack that Create wrote in parent matches the pack's trailer and file name.
func VerifyPacks(parent *disk.Root) (intact bool, err error) {
	for _, path := range listPacks(parent) {
		if intact, err := verifyPack(parent.Abs(path)); !intact {
			return false, err
		}
	}
	return true, nil
}

func verifyPack(path string) (intact bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	hash := sha1.New()
	if _, err := io.Copy(hash, io.LimitReader(file, info.Size()-sha1.Size)); err != nil {
		return false, err
	}
	trailer, err := io.ReadAll(file)
	return bytes.Equal(trailer, hash.Sum(nil)) && strings.HasSuffix(path, fmt.Sprintf("-%x.pack", trailer)), err
}
