package sys

// Attributes contains a directory's metadata, except its times.
type Attributes struct {
	Mode uint16 `json:"mode"`
	UID  uint32 `json:"uid"`
	GID  uint32 `json:"gid"`
	// Extended contains the extended attributes, including the ACLs.
	Extended []Attribute `json:"extended,omitempty"`
	// Flags contains the inode flags that chattr sets.
	Flags uint32 `json:"flags,omitempty"`
	// Allocation is Linux's struct fsxattr: further flags, the extent size hints and the project id.
	Allocation [7]uint32 `json:"allocation"`
}

// Attribute is an extended attribute. Its name may contain any bytes.
type Attribute struct {
	Name  []byte `json:"name"`
	Value []byte `json:"value"`
}

// Identity distinguishes a directory from a later directory that reuses its inode number.
type Identity struct {
	Inode uint64 `json:"inode"`
	// Born is the birth time in nanoseconds. Born is zero and Handle is empty if the system does not provide them.
	Born   int64  `json:"born,omitempty"`
	Handle []byte `json:"handle,omitempty"`
}

// IsUnique reports whether i has a birth time or a file handle. The inode number alone may be reused by a later directory.
func (i Identity) IsUnique() bool { return i.Born != 0 || len(i.Handle) > 0 }

// Equal reports whether i and other are known to identify the same directory. The birth time
// takes precedence, because an owner can change the generation number in a handle.
func (i Identity) Equal(other Identity) bool {
	if i.Born != 0 && other.Born != 0 {
		return i.Inode == other.Inode && i.Born == other.Born
	}
	return i.Inode == other.Inode && len(i.Handle) > 0 && string(i.Handle) == string(other.Handle)
}
