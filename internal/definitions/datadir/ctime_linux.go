package datadir

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime is when a file last changed here. A copy can preserve the modification time, but not this one.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
