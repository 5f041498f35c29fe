package datadir

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime returns a file's ctime, which a copy cannot preserve as it can the modification time.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
