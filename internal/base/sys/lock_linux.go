package sys

import "golang.org/x/sys/unix"

// These are byte-range locks rather than flocks, so that "flock DIR snapfreeze ..." does not deadlock.
// A directory accepts only read locks, which never conflict. So each kind of lock has its own byte: the caller
// read-locks that byte, tests the bytes of the conflicting kinds, and unlocks again if one of them is locked.
const (
	lockByte = 1<<30 + 2*iota
	sharedByte
	exclusiveByte
)

// TryLock acquires an exclusive advisory lock until Close. It returns false if another descriptor holds the lock.
func (d FD) TryLock() (bool, error) { return d.tryLockByte(lockByte, lockByte, lockByte) }

// TryLockShared acquires a shared lock until Close. It returns false if another descriptor holds the TryLockExclusive lock.
func (d FD) TryLockShared() (bool, error) {
	return d.tryLockByte(sharedByte, exclusiveByte, exclusiveByte)
}

// TryLockExclusive acquires the exclusive lock that conflicts with TryLockShared. It does not conflict with TryLock.
func (d FD) TryLockExclusive() (bool, error) {
	return d.tryLockByte(exclusiveByte, sharedByte, exclusiveByte)
}

func (d FD) tryLockByte(own, firstConflicting, lastConflicting int64) (bool, error) {
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: own, Len: 1}
	if err := unix.FcntlFlock(uintptr(d), unix.F_OFD_SETLK, &lock); err != nil {
		return false, err
	}
	conflict := unix.Flock_t{Type: unix.F_WRLCK, Start: firstConflicting, Len: lastConflicting - firstConflicting + 1}
	if err := unix.FcntlFlock(uintptr(d), unix.F_OFD_GETLK, &conflict); err != nil || conflict.Type == unix.F_UNLCK {
		return err == nil, err
	}
	lock.Type = unix.F_UNLCK
	return false, unix.FcntlFlock(uintptr(d), unix.F_OFD_SETLK, &lock)
}
