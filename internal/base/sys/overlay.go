package sys

// Overlay describes an overlayfs mount.
type Overlay struct {
	// Source is the mount source in the mount table.
	Source string
	// Lowers contains the lower layers, starting with the lowest.
	Lowers      []FD
	Upper, Work FD
	// UserAttributes selects user.overlay.* in place of trusted.overlay.*, as a user namespace requires.
	UserAttributes bool
}
