// Package guests kills the host processes that were started in a lab's network namespace. They stay in the
// host's PID namespace, so that they can signal the processes that ps shows. The kernel therefore does not kill
// them when the lab stops.
package guests

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A Mark is the environment entry that identifies those processes for one lab. Their children inherit it.
type Mark string

// MarkOf returns the mark of the lab with this directory and first process.
func MarkOf(dir string, pid int) Mark {
	return Mark(fmt.Sprintf("TAILBRIDGE_GUEST_OF=%s:%d", dir, pid))
}

// Kill ends every process that has the mark. It looks until it finds no more, since one may have forked.
func (m Mark) Kill() {
	killed := map[int]bool{}
	for before := -1; len(killed) > before; {
		before = len(killed)
		entries, _ := os.ReadDir("/proc") // no lab runs without it
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && m.kill(pid) {
				killed[pid] = true
			}
		}
	}
}

func (m Mark) kill(pid int) bool {
	// The handle is taken first, so that a reused ID cannot lead to another process.
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // a process can end at any time
	return slices.Contains(strings.Split(string(environment), "\x00"), string(m)) && process.Kill() == nil
}
