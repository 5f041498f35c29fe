package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

var (
	errOutside = errors.New("leads outside the data directory; copy it into a subfolder of bundles/")
	errAssets  = errors.New("leads into assets/, which anyone may download; copy it into a subfolder of bundles/")
	errState   = errors.New("is in the server's state folder, which has its own keys; name something else")

	// plainPath tells a path from contents that were given as a source by mistake.
	plainPath = regexp.MustCompile(`^[\pL\pN_./@-]{1,120}$`)
)

// loadBundle reads a bundle's sources from the folder dir. It does so even for
// a bundle that is invalid, to report all of its faults at once.
func (l *loader) loadBundle(b *definitions.Bundle, doc *document, dir entry, valid bool) {
	var blobs []*assets.Blob
	var tops []entry
	read := func(source string) ([]assets.SourceFile, error) {
		t, err := l.readSource(dir, source)
		for _, f := range t.files {
			blobs = append(blobs, f.Blob)
		}
		for _, name := range t.partials {
			l.notePartial(name, removeOrMoveIt)
		}
		tops = append(tops, t.top)
		return t.files, err
	}
	fault := func(field, message string) {
		valid = false
		f := doc.place(definitions.Fault{Ref: b.Ref(), Field: field, Message: message})
		f.Field = printable(field)
		l.Faults = append(l.Faults, f)
	}
	if !valid {
		for i, f := range b.Files {
			// A source beside contents may be a line of them, wrongly indented.
			if f.Source != "" && f.Content == nil && f.ContentBase64 == nil && f.Tree == nil {
				if _, err := read(f.Source); err != nil {
					fault(fmt.Sprintf("files[%d].source", i), err.Error())
				}
			}
		}
		return
	}
	from := assets.Sources{Read: read, Decrypt: l.decryptFile}
	var resolved definitions.Object = definitions.NewBundle(b.Resolve(from, fault))
	if !valid {
		return
	}
	if before := l.previous.Objects[b.Ref()]; sameObject(before, resolved) && sameBlobs(l.previous.sources[b.ID], blobs) {
		resolved = before
	}
	l.Objects[b.Ref()], l.sources[b.ID] = resolved, blobs
	if tops != nil {
		l.activity[b.ID] = observe(tops, l.previous.activity[b.ID])
	}
}

func (l *loader) readSource(dir entry, source string) (tree, error) {
	shown := "what it names"
	if plainPath.MatchString(source) {
		shown = filepath.Join(l.fileName(dir), source)
	}
	top, err := findSource(l.root, dir, source)
	if err != nil {
		return tree{}, err
	}
	if errors.Is(top.err, fs.ErrNotExist) {
		return tree{}, fmt.Errorf("%s does not exist; give the path of a file or a folder, from bundles/", shown)
	}
	return readTree(top, shown, func(e entry) error { return checkSource(l.root, e) }, l.blob)
}

// ReadSource reads a file or a folder that may be anywhere, as a bundle's source is read
// in a data directory. It waits for one that has just changed to stop changing.
func ReadSource(source string) ([]assets.SourceFile, error) {
	var t tree
	var err error
	var seen activity
	stable := awaitStable(func(began time.Time) time.Duration {
		top := openRoot(source)
		if top.err != nil { // it goes unnamed, as it may be a key that was given as a source by mistake
			err = fmt.Errorf("names no file or folder that can be read: %w", top.err)
			return 0
		}
		t, err = readTree(top, source, entry.checkReadable, readBlob)
		seen = observe([]entry{top}, seen)
		return seen.stableIn(began)
	})
	switch {
	case !stable:
		return nil, fmt.Errorf("%s %s", printable(source), stillChanging)
	case err == nil && t.partials != nil:
		return nil, errors.New(partialFault(t.partials[0], removeOrMoveIt).String())
	}
	return t.files, err
}

func readBlob(e entry) (*assets.Blob, error) {
	blob, err := assets.FileBlob(context.Background(), e.real, nil)
	if err != nil {
		return nil, unreadable(err)
	}
	return blob, nil
}

// tree is what a source contains.
type tree struct {
	top   entry
	files []assets.SourceFile
	// partials names the partial files in it, which are not among the files.
	partials []string
}

func readTree(
	top entry, shown string, check func(entry) error, read func(entry) (*assets.Blob, error),
) (t tree, err error) {
	t.top = top
	top.walk(func(e entry) bool {
		if err != nil {
			return false
		}
		if e.name != "" && e.partial() {
			t.partials = append(t.partials, path.Join(shown, e.name))
			return false
		}
		if err = check(e); err == nil && !e.mode.IsDir() {
			var blob *assets.Blob
			blob, err = read(e)
			t.files = append(t.files, assets.SourceFile{Name: e.name, Blob: blob})
		}
		if err != nil {
			err = fmt.Errorf("%s %w", printable(strings.TrimSuffix(shown+"/"+e.name, "/")), err)
		}
		return err == nil
	})
	if err != nil {
		t.files = nil
		return t, err
	}
	if !top.mode.IsDir() {
		for _, name := range partialsOf(top) {
			t.partials = append(t.partials, path.Join(path.Dir(shown), name))
		}
	}
	return t, nil
}

// findSource returns what a source names, given the bundles' folder.
func findSource(root, dir entry, source string) (entry, error) {
	at := filepath.Join(root.real, bundlesFolder, source)
	switch {
	case filepath.IsAbs(source):
		return entry{}, errors.New("is an absolute path; " +
			"copy the file into a subfolder of bundles/, and give its path from there")
	case !within(root.real, at):
		return entry{}, errOutside
	}
	top := resolve("", at)
	if top.err == nil && within(top.real, dir.real) {
		return entry{}, errors.New("would include all of bundles/, with every other bundle's secrets; name one subfolder")
	}
	return top, nil
}

func checkSource(root, e entry) error {
	switch {
	case e.err != nil:
		return e.err
	case !within(root.real, e.real):
		return errOutside
	case within(filepath.Join(root.real, assetsFolder), e.real):
		return errAssets
	case within(filepath.Join(root.real, statedir.InnerFolder), e.real):
		return errState
	}
	return e.checkReadable()
}

func (e entry) checkReadable() error {
	if e.err == nil && !e.mode.IsDir() && !e.mode.IsRegular() {
		return errNotRegular
	}
	return e.err
}

// blob reads a file once, however many bundles contain it.
func (l *loader) blob(e entry) (*assets.Blob, error) {
	if l.blobs[e.real] == nil {
		blob, err := assets.FileBlob(l.ctx, e.real, l.previous.blobs[e.real])
		if err != nil {
			return nil, unreadable(err)
		}
		l.blobs[e.real] = blob
	}
	return l.blobs[e.real], nil
}
