package lifecycle_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// The model of TPMs has three hosts that all say they are node0. Its oracle has these rules:
//
//  1. Under release: tpm, a key fetches files only if it has proved the TPM that the group or an operator
//     has named, or else the first that was proved with evidence. With a ca, its chain was checked.
//  2. One key enrols in an attempt. A diskless machine's TPM enrols one in each boot.
//  3. No sealed config has a ticket.
//  4. What the statuses tell an operator to do brings any of the hosts in.

type contender struct {
	index           int
	key             string
	boots           uint32
	booted          int
	certified, near bool
}

func (c *contender) ek() string { return fmt.Sprintf("sha256:%064d", c.index) }

type tpmHistory struct {
	play
	*site
	hosts  [3]contender
	vendor string
	keys   int

	// The rest is the oracle's. chosen is an operator's TPM while the group's ek is over, and known is the last proved.
	chosen, over, known string
	attempt             int
	holder              string
	proved              map[string]lifecycle.Proof
	enrolledIn          map[string]bool
}

func (h *tpmHistory) group() *groups.Group { return h.definitions.Groups["node0"] }

func (h *tpmHistory) rightTPM() string {
	if written := h.group().TPM.EK; written != "" && (h.chosen == "" || written != h.over) {
		return written
	}
	return h.known
}

func (h *tpmHistory) newKey(c *contender) {
	h.keys++
	c.key = fmt.Sprint("key", h.keys)
}

func (h *tpmHistory) boot(c *contender) {
	c.boots, c.key = c.boots+1, ""
	release := h.Claim(labelsOf(0), trusted(addressOf(c.index)), "a ticket")
	if release.Ticket != "" {
		h.breach("rule 3: host %d got a ticket", c.index)
	}
	if release.Plan != nil {
		h.newKey(c)
		c.booted = release.Attempt
	}
	h.note("host %d boots, with %q", c.index, c.key)
}

func (h *tpmHistory) prove(c *contender) (withheld string) {
	if c.key == "" {
		return "it has no config"
	}
	p := lifecycle.Proof{Labels: labelsOf(0), Key: c.key, Booted: c.booted, EK: c.ek(), Resets: c.boots,
		From: lifecycle.Claimant{Address: addressOf(c.index), Trusted: c.near}}
	p.Terms, _ = h.Terms(p)
	if h.chance(10) { // while the proof is on its way
		h.change()
	}
	if p.Terms.CA != "" && !c.certified {
		p.Objection = lifecycle.Uncertified
	}
	withheld, err := h.Prove(p)
	h.note("host %d proves with %s: %q, error %v", c.index, c.key, withheld, err)
	h.reach(strings.Contains(withheld, "in this boot already"), "refused a second key in one boot")
	h.reach(strings.Contains(withheld, "and this machine's is"), "refused another TPM")
	h.reach(strings.Contains(withheld, "nothing shows"), "refused a first proof with no evidence")
	if err != nil || withheld != "" {
		return fmt.Sprint(withheld, err)
	}
	if h.rightTPM() == "" && c.near || h.rightTPM() == c.ek() {
		h.known = c.ek()
	}
	if h.group().TPM.EK == c.ek() {
		h.chosen = ""
	}
	h.proved[c.key] = p
	if boot := fmt.Sprint(h.attempt, c.index, c.boots); c.key != h.holder {
		was := h.proved[h.holder]
		if h.holder != "" && !h.group().TPM.Diskless || h.enrolledIn[boot] && was.EK == c.ek() {
			h.breach("rule 2: %s has taken the place of %s", c.key, h.holder)
		}
		h.reach(h.holder != "", "enrolled a later boot")
		h.holder, h.enrolledIn[boot] = c.key, true
	}
	return ""
}

func (h *tpmHistory) change() {
	h.edit(func(draft) {
		switch tpm := &h.group().TPM; h.rng.IntN(4) {
		case 0:
			tpm.Diskless = !tpm.Diskless
		case 1:
			tpm.CA = pick(h.rng, "", "", h.vendor)
		default:
			tpm.EK = pick(h.rng, "", h.hosts[0].ek(), h.hosts[1].ek())
		}
		h.note("its group has the ek %q, a ca: %t, diskless: %t", h.group().TPM.EK, h.group().TPM.CA != "", h.group().TPM.Diskless)
	})
}

func (h *tpmHistory) approve(c *contender) {
	err := h.ApproveTPM(macOf(0), c.ek(), nil)
	h.note("host %d is approved: error %v", c.index, err)
	if err == nil {
		h.chosen, h.known, h.over = c.ek(), c.ek(), h.group().TPM.EK
		h.reach(h.over != "" && h.over != h.chosen, "approved another TPM than the group's")
	}
}

func (h *tpmHistory) reprovision() {
	h.must(h.Reprovision(macOf(0), "", nil))
	h.note("it is reprovisioned")
	h.attempt, h.holder = h.attempt+1, ""
}

func (h *tpmHistory) report() {
	if h.holder == "" {
		return
	}
	_, err := h.Report(macOf(0), h.holder, lifecycle.Report{Turn: h.records.Machine(macOf(0)).Node.Turn, Agent: "today's"})
	h.must(err)
	if h.group().TPM.EK != h.over {
		h.over = ""
	}
}

func (h *tpmHistory) judge() {
	for i := range h.hosts {
		key := h.hosts[i].key
		plan, _ := h.Entitlement(macOf(0), key)
		p, proved := h.proved[key]
		may := proved && key == h.holder && p.EK == h.rightTPM() && (h.group().TPM.CA == "" || p.Terms.CA != "")
		if (plan != nil) != may {
			h.breach("rule 1: host %d is entitled: %t, and the machine's TPM is %q", i, plan != nil, h.rightTPM())
		}
		h.reach(key != "" && key == h.holder && !may, "took the files from a node that had them")
	}
}

// bringIn does only what a refusal or the machine's problem says.
func (h *tpmHistory) bringIn(c *contender) {
	c.certified = true
	for range 12 {
		h.boot(c)
		h.wait(2 * time.Minute)
		said := h.prove(c)
		if c.key == "" {
			said = h.status(0).Problem
		}
		switch {
		case said == "":
			return
		case strings.Contains(said, "pilotlight approve") && strings.Contains(said, "--tpm "+c.ek()):
			h.approve(c)
		case strings.Contains(said, "pilotlight reprovision"):
			h.reprovision()
		}
	}
	h.breach("rule 4: host %d stays out: %s", c.index, h.status(0).Problem)
}

func TestModelOfTPMs(t *testing.T) {
	t.Parallel()
	vendor := st.SelfSigned(t, t.TempDir()).PEM
	playHistories(t, 1500, func(seed uint64, trace []string) *play {
		h := &tpmHistory{site: newSite(t, groups.ReleaseTPM), vendor: vendor, attempt: 1,
			proved: map[string]lifecycle.Proof{}, enrolledIn: map[string]bool{}}
		h.play = newPlay(rand.NewPCG(seed, 7), &h.Now, trace)
		for i := range h.hosts {
			h.hosts[i] = contender{index: i, certified: h.chance(70), near: h.chance(60)}
		}
		for range 60 {
			c := &h.hosts[h.rng.IntN(len(h.hosts))]
			h.wait(time.Duration(h.rng.IntN(40)) * time.Second)
			prove := func() { h.prove(c) }
			pick(h.rng, prove, prove, prove, prove, func() { h.boot(c) }, func() { h.boot(c) }, func() { h.newKey(c) },
				h.change, h.report, pick(h.rng, h.reprovision, func() { h.approve(c) }))()
			h.judge()
		}
		h.bringIn(&h.hosts[0])
		h.judge()
		return &h.play
	}, "refused a second key in one boot", "refused another TPM", "refused a first proof with no evidence",
		"enrolled a later boot", "approved another TPM than the group's", "took the files from a node that had them")
}

func TestASystemThatIsNotOnRecordKeepsATPMFromBeingLearnt(t *testing.T) {
	s := newSite(t, groups.ReleaseTPM)
	s.NoteStray(lifecycle.Stray{MAC: macOf(0), Key: "a key from before the loss", From: trusted(addressOf(0))})
	prove := func() string {
		p := lifecycle.Proof{Labels: labelsOf(0), Key: keyOf(0), Booted: 1, EK: "sha256:1", From: trusted(addressOf(0))}
		p.Terms, _ = s.Terms(p)
		withheld, err := s.Prove(p)
		s.must(err)
		return withheld
	}
	says(t, "the refusal", prove(), "pilotlight reprovision")
	s.edit(func(d draft) { d.Groups["node0"].TPM.Diskless = true })
	says(t, "the refusal", prove(), "pilotlight approve")
	s.must(s.approve(0))
	says(t, "the refusal", prove(), "")
}
