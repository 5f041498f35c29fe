package store

import (
	"encoding/json"
	"time"

	"golang.org/x/sys/unix"
)

// A state folder that is put back from a file backup looks like the latest. So each commit of a
// single server says which file it went to, and when. A file that is another, or has been
// written since, is taken to be restored.

// commitWithin is how long after its stamp a commit may still be writing.
const commitWithin = 10 * time.Second

const copiedNotice = "the database has been copied or changed since a server last wrote it, and may be an older one"

// stamp identifies a file at a time.
type stamp struct {
	Inode uint64    `json:"inode"`
	At    time.Time `json:"at"`
}

// stampOf has the time of the file's last change, which no copy preserves.
func stampOf(path string) (stamp, error) {
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	return stamp{info.Ino, time.Unix(info.Ctim.Unix())}, err
}

// checkCopied compares the file at path with the stamp that is stored in it. The first release stored none.
func (s *Store) checkCopied(path string) error {
	file, err := stampOf(path)
	if err != nil {
		return err
	}
	s.inode = file.Inode
	value, err := s.backend.get(metaBucket, []byte(stampKey))
	if value == nil {
		return err
	}
	var stored stamp
	s.copied = json.Unmarshal(value, &stored) != nil || file.Inode != stored.Inode || file.At.After(stored.At.Add(commitWithin))
	if s.copied {
		s.log.Warn(copiedNotice + ", so it is treated as a restored backup")
		s.commit(nil) // if that fails, the next commit that succeeds does it
	}
	return nil
}

// stamped adds the stamp to a commit's writes.
func (s *Store) stamped(writes []write) []write {
	value, _ := json.Marshal(stamp{s.inode, time.Now().UTC()}) // by the clock of the file system
	return append(writes, write{metaBucket, []byte(stampKey), value})
}
