//go:build darwin || (linux && !amd64 && !arm64)

package sys

import "golang.org/x/sys/unix"

func (d FD) fstat(raw *unix.Stat_t) error {
	return retryOnEINTR(func() error { return unix.Fstat(int(d), raw) })
}

func (d FD) pread(buffer []byte, offset int64) (n int, err error) {
	err = retryOnEINTR(func() (err error) { n, err = unix.Pread(int(d), buffer, offset); return err })
	return n, err
}
