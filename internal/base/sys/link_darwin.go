package sys

import "golang.org/x/sys/unix"

// Link creates newName in to as a hard link to name. It follows no symlink in name's last component.
func (d FD) Link(name string, to FD, newName string) error {
	return retryOnEINTR(func() error { return unix.Linkat(int(d), name, int(to), newName, 0) })
}
