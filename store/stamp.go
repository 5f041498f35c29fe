package store

import (
	"encoding/json"
	"time"

	"golang.org/x/sys/unix"
)

// commitWithin is how long after its stamp a commit may still be writing.
const commitWithin = 10 * time.Second

const copiedNotice = "the database has been copied or changed since a server last wrote it, and may be an older one"

// stamp records which file a single server's commit went to, and when. Without it, a state
// folder that is put back from a file backup would look like the latest.
type stamp struct {
	Inode uint64    `json:"inode"`
	At    time.Time `json:"at"`
}

// stampOf uses the file's ctime, which no copy preserves.
func stampOf(path string) (stamp, error) {
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	return stamp{info.Ino, time.Unix(info.Ctim.Unix())}, err
}

// checkStamp sets s.suspicion if the file does not match its stamp. The first version stored none.
func (s *Store) checkStamp() error {
	file, err := stampOf(s.db.path)
	if err != nil {
		return err
	}
	s.inode = file.Inode
	value, err := s.db.meta(stampKey)
	var stored stamp
	if value != nil && (json.Unmarshal(value, &stored) != nil ||
		file.Inode != stored.Inode || file.At.After(stored.At.Add(commitWithin))) {
		s.suspicion = copiedNotice
	}
	if s.db.lostHeader {
		s.suspicion = lostHeaderNotice
	}
	if s.suspicion != "" {
		s.log.Warn(s.suspicion + ", so it is treated as a restored backup")
	}
	return err
}

func (s *Store) stamped(writes []write) []write {
	value, _ := json.Marshal(stamp{s.inode, time.Now().UTC()}) // not s.now: it is compared with a ctime
	return append(writes, write{metaBucket, []byte(stampKey), value})
}
