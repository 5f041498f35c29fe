package store

import (
	"bytes"
	"errors"
	"os"
	"sync/atomic"
)

// placement notices when a database's path stops leading to what this process wrote.
// Writes to a deleted file succeed, and would be acknowledged and then lost at the next start.
type placement struct {
	path string
	file *os.File // bbolt's, which closes it
	// headers are bbolt's two meta pages as our last commit left them. Only the writer uses them.
	headers []byte
	// size is the file's after that commit. bbolt never shrinks it.
	size atomic.Int64
	// overwritten is set for good once another program has written into the open file.
	overwritten atomic.Bool
}

// open is bbolt's OpenFile.
func (p *placement) open(path string, flags int, mode os.FileMode) (_ *os.File, err error) {
	p.path = path
	p.file, err = os.OpenFile(path, flags, mode)
	return p.file, err
}

func (p *placement) readHeaders() []byte {
	headers := make([]byte, 2*os.Getpagesize())
	n, _ := p.file.ReadAt(headers, 0) // a short read differs from a whole one
	return headers[:n]
}

// remember is called after each of our own writes to the file.
func (p *placement) remember() {
	p.headers = p.readHeaders()
	if info, err := p.file.Stat(); err == nil {
		p.size.Store(info.Size())
	}
}

// readable must pass before the mapping is read, as a page past the end of the file kills the process.
func (p *placement) readable() error {
	size := p.size.Load() // first, as the writer may grow the file meanwhile
	if info, err := p.file.Stat(); err == nil && info.Size() < size {
		p.overwritten.Store(true)
	}
	if p.overwritten.Load() {
		return p.errOverwritten()
	}
	return nil
}

func (p *placement) errOverwritten() error {
	return unavailablef("the database was overwritten while the server ran: another program wrote to %s; "+
		"stop the server, and restore a backup with pilotlight restore FILE --replace", p.path)
}

// check returns why the file must not be written, or nil.
func (p *placement) check() error {
	if !bytes.Equal(p.headers, p.readHeaders()) {
		p.overwritten.Store(true)
	}
	if err := p.readable(); err != nil {
		return err
	}
	open, err := p.file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(p.path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return unavailablef("the database cannot be found: %v; check its folder", err)
	}
	if err != nil || !os.SameFile(open, named) {
		return unavailablef("the database was deleted or replaced while the server ran: %s is no longer the file that it has open; "+
			"move that back, or take pilotlight backup before you stop the server, and restore it", p.path)
	}
	return nil
}
