package web

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/attest"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// maxEKs is more kinds of endorsement key than a TPM has.
const maxEKs = 8

// offer is what a node sends for a challenge, and with more fields as its proof.
type offer struct {
	labels groups.Labels
	booted int
	// kinds has the node's name for each of eks. A proof has only the one that was challenged.
	kinds []string
	eks   []attest.EK
	ak    attest.AK
	chain []byte
	proof attest.Proof
	// lacks is why it can make no proof, if it cannot.
	lacks  lifecycle.Objection
	detail string
}

func parseOffer(body string) (o offer, err error) {
	hasAK := false
	decode := base64.StdEncoding.DecodeString
	err = fields(body, func(name, value string) (err error) {
		switch name {
		case "query":
			o.labels, err = groups.ParseLabels(value)
		case "attempt":
			o.booted, _ = strconv.Atoi(value) // an enrolled node may have none
		case "lacks":
			o.lacks = lifecycle.ReadLack(value)
		case "detail":
			o.detail = printable(value, maxFound)
		case "ek":
			err = o.addEK(value)
		case "ak":
			public, _ := decode(value) // what is left of it is no key
			o.ak, err = attest.ParseAK(public)
			hasAK = true
		case "chain":
			o.chain, err = decode(value)
		case "expires":
			o.proof.Expires, _ = strconv.ParseInt(value, 10, 64)
		case "authority":
			o.proof.Authority, err = decode(value)
		case "quote":
			o.proof.Quote, err = decode(value)
		case "signature":
			o.proof.Signature, err = decode(value)
		}
		return err
	})
	if err == nil && o.lacks == "" && (!hasAK || o.eks == nil) {
		err = errors.New("it lacks an endorsement key or an attestation key")
	}
	return o, err
}

// addEK reads "KIND KEY CERTIFICATE".
func (o *offer) addEK(value string) error {
	if len(o.eks) == maxEKs {
		return fmt.Errorf("there are more than %d", maxEKs)
	}
	parts := append(strings.Fields(value), "", "", "")
	public, _ := base64.StdEncoding.DecodeString(parts[1])
	certificate, _ := base64.StdEncoding.DecodeString(parts[2])
	ek, err := attest.ParseEK(public, certificate)
	o.kinds, o.eks = append(o.kinds, printable(parts[0], maxWord)), append(o.eks, ek)
	return err
}

// choose returns the place of the key to challenge: the pinned one, or else one that its vendor vouches for.
func (o *offer) choose(terms lifecycle.Terms, now time.Time) int {
	i := slices.IndexFunc(o.eks, func(ek attest.EK) bool { return ek.Hash == terms.Pin })
	if i < 0 && terms.CA != "" {
		i = slices.IndexFunc(o.eks, func(ek attest.EK) bool { return ek.CheckVendor(terms.CA, o.chain, now) == nil })
	}
	return max(i, 0)
}

// withOffer calls next with a valid offer, and with a proof that has nothing proved yet. It refuses any other.
func (s *server) withOffer(next func(echo.Context, offer, lifecycle.Proof) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		mac, key, err := credential(c)
		if err != nil {
			return err
		}
		body, err := readBody(c, maxOtherBytes)
		if err != nil {
			return err
		}
		o, invalid := parseOffer(body)
		p := lifecycle.Proof{Labels: o.labels.WithMAC(mac), Key: key, From: s.claimant(c), Booted: o.booted}
		unavailable := s.Store.Current(c.Request().Context(), func(v store.View) { p.Terms, err = v.Terms(p) })
		switch s.noteEnrolment(c, mac, err); {
		case unavailable != nil || err != nil:
			return errors.Join(unavailable, err)
		case invalid != nil:
			return s.refuseProof(c, p, lifecycle.Invalid, invalid.Error())
		case o.lacks != "":
			return s.refuseProof(c, p, o.lacks, o.detail)
		}
		return next(c, o, p)
	}
}

func (o *offer) prover(c echo.Context, p lifecycle.Proof, ek int) attest.Prover {
	return attest.Prover{Credential: bearer(c), Attempt: p.Terms.Attempt, EK: o.eks[ek], AK: o.ak}
}

// challenge stores nothing, unless the node cannot go on.
func (s *server) challenge(c echo.Context, o offer, p lifecycle.Proof) error {
	now := time.Now()
	i := o.choose(p.Terms, now)
	sealed, expires, err := s.TPMs.Challenge(o.prover(c, p, i), now)
	if err != nil {
		return s.refuseProof(c, p, lifecycle.Invalid, err.Error())
	}
	return send(c, textType, fmt.Appendf(nil, "kind\t%s\nexpires\t%d\nchallenge\t%s\n",
		o.kinds[i], expires, base64.StdEncoding.EncodeToString(sealed)))
}

func (s *server) prove(c echo.Context, o offer, p lifecycle.Proof) (err error) {
	now := time.Now()
	if p.Resets, err = s.TPMs.Verify(o.prover(c, p, 0), o.proof, now); err != nil {
		return s.refuseProof(c, p, lifecycle.Invalid, err.Error())
	}
	p.EK = o.eks[0].Hash
	if p.Terms.CA != "" && !s.AnyVendor {
		if err := o.eks[0].CheckVendor(p.Terms.CA, o.chain, now); err != nil {
			return s.refuseProof(c, p, lifecycle.Uncertified, err.Error())
		}
	}
	return s.decideProof(c, p)
}

func (s *server) refuseProof(c echo.Context, p lifecycle.Proof, why lifecycle.Objection, detail string) error {
	p.Objection, p.Detail = why, printable(detail, maxMessage)
	return s.decideProof(c, p)
}

func (s *server) decideProof(c echo.Context, p lifecycle.Proof) error {
	var withheld string
	err := s.Store.Update(c.Request().Context(), func(tx *store.Tx) (err error) {
		withheld, err = tx.Prove(p)
		return err
	})
	s.noteEnrolment(c, p.Labels.MAC(), err)
	switch {
	case err != nil:
		return err
	case withheld != "":
		return failf(http.StatusConflict, "%s", withheld)
	}
	return c.NoContent(http.StatusNoContent)
}
