package sys

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// CountAvailableThreads estimates how many more threads the process may start. The runtime aborts if thread creation fails.
func CountAvailableThreads() int {
	groups, _ := os.ReadFile("/proc/self/cgroup") // If the file is unreadable, no cgroup limit is known.
	return min(countAvailableUserThreads(), countAvailableCgroupThreads("/sys/fs/cgroup", string(groups)))
}

// countAvailableUserThreads uses RLIMIT_NPROC, which counts the threads of all the user's processes.
func countAvailableUserThreads() int {
	var limit unix.Rlimit
	var system unix.Sysinfo_t
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil || unix.Sysinfo(&system) != nil {
		return maxThreadCount
	}
	if limit.Cur >= uint64(system.Procs)+maxThreadCount {
		return maxThreadCount
	}
	threadCount := int(limit.Cur)
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		// The link count of /proc/PID/task is 2 plus the number of threads.
		tasks, err := WorkingDir.fstatat("/proc/" + process.Name() + "/task")
		if err == nil && int(tasks.UID) == os.Getuid() && process.IsDir() {
			threadCount -= int(tasks.Links) - 2
		}
	}
	return threadCount
}

// countAvailableCgroupThreads reads pids.max of each cgroup in groups and of its ancestors. Containers and systemd set this limit.
func countAvailableCgroupThreads(mount, groups string) int {
	threadCount := maxThreadCount
	for line := range strings.Lines(groups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "pids" {
			continue
		}
		for dir := path.Join(mount, fields[1], fields[2]); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			if limit, limited := readNumber(dir + "/pids.max"); limited {
				used, _ := readNumber(dir + "/pids.current")
				threadCount = min(threadCount, limit-used)
			}
		}
	}
	return threadCount
}

func readNumber(file string) (number int, found bool) {
	content, err := os.ReadFile(file)
	if err != nil {
		return 0, false
	}
	number, err = strconv.Atoi(strings.TrimSpace(string(content)))
	return number, err == nil
}
