package statedir

import (
	"bytes"
	"fmt"
	"strings"
)

type databaseState int

const (
	databaseAbsent   databaseState = iota
	databaseDangling               // a link to a missing file
	databaseEmpty
	databasePresent
)

// Found is what Inspect saw. Its checks do no I/O. The keys and the records belong together,
// so they refuse a start that finds only one of the two.
type Found struct {
	Folders
	Database                    databaseState
	InEtcd, BeginEmpty, Format1 bool     // whether the files of those names exist
	Files                       []string // the database and the key files that exist, which a restore would overwrite
	MissingKey                  string   // a file that replicas must share and the key folder lacks, or ""
	AuthorityIn                 string   // the folder that has the authority, which need not be the key folder, or ""
	Secrets                     Keys     // from the first folder that has any key file
}

// Used reports whether there is any sign that a server has kept records here.
func (f Found) Used() bool { return f.Database != databaseAbsent || f.hadDatabase() }

func (f Found) hadDatabase() bool { return f.AuthorityIn != "" || f.Format1 }

// CheckSingle returns an error unless a server without etcd may open the database, or create it.
// If cutShort is true, the caller must first remove the empty file that an interrupted first start left.
func (f Found) CheckSingle() (cutShort bool, _ error) {
	database, mayBegin := f.Path(DatabaseFile), f.BeginEmpty || !f.hadDatabase()
	switch {
	case f.InEtcd:
		return false, fmt.Errorf("the records that go with the keys in %s are in etcd; "+
			"give --etcd-endpoints, or leave etcd with pilotlight backup and restore", f.Keys)
	case f.Database == databaseDangling:
		return false, fmt.Errorf("%s is a link to a file that is missing; mount its volume, or put the file back", database)
	case f.Database != databaseAbsent || mayBegin:
		return f.Database == databaseEmpty && mayBegin, nil
	}
	evidence := "the keys in " + f.AuthorityIn + " have been used"
	if f.AuthorityIn == "" {
		evidence = Format1File + " is an old copy of it"
	}
	return false, fmt.Errorf("%s is missing, though %s, so the records of the machines are lost; "+
		"check --state-path, or restore a backup with pilotlight restore FILE --replace. "+
		"To begin again with no records, create the file %s", database, evidence, f.Path(BeginEmptyFile))
}

// CheckAuthority returns an error if a start would create an authority where machines may trust an earlier one.
func (f Found) CheckAuthority(hasRecords bool) error {
	switch {
	case f.AuthorityIn == f.Keys, f.AuthorityIn == "" && !hasRecords:
		return nil
	case f.AuthorityIn != "":
		return fmt.Errorf("--key-path: %s has no keys, and enrolled machines trust those in %s; "+
			"name that folder, or move %s from it", f.Keys, f.AuthorityIn, strings.Join(KeyFiles(), ", "))
	}
	return fmt.Errorf("%s and %s are missing from %s, and the machines on record trust no others; "+
		"check --key-path, or put them back from a backup's keys folder. To begin again with no records, "+
		"use an empty --state-path and --key-path", AuthorityKeyFile, AuthorityFile, f.Keys)
}

// CheckReplica is CheckAuthority for a replica, which cannot read its records without the keys.
// It also reports whether the replica may begin an empty store, if etcd has none.
func (f Found) CheckReplica() (mayBegin bool, _ error) {
	err := f.CheckAuthority(f.InEtcd || f.Used())
	return err == nil && !f.InEtcd && (f.BeginEmpty || f.AuthorityIn == ""), err
}

// Continues reports whether this is a later state of the server that made a backup with those keys.
// A state with another authority was begun afresh, and has revoked nothing of that server's.
func (f Found) Continues(backup Keys) bool {
	key := f.Secrets[AuthorityKeyFile]
	return len(f.Files) > 0 && (key == nil || bytes.Equal(key, backup[AuthorityKeyFile]))
}
