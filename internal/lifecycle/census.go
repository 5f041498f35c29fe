package lifecycle

import (
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Census keeps the counts of one gate's members, so that a report costs the same at a gate of any size.
// Whoever keeps it must call Touch or Reset after each change. The zero value knows nothing yet.
type Census struct {
	standings map[groups.MAC]standing
	touched   map[groups.MAC]struct{}
	// waiting counts the confirmed members that have not passed, by the second of their last report.
	// up does that for the members that are ready, and not known to be down.
	waiting, up              map[int64]int
	confirmed, passed, ready int
}

// standing is what one member adds to the counts.
type standing struct {
	confirmed, passed, ready, up bool
	reported                     int64
}

// Touch notes that a record which is or was at the gate has changed, or that its machine has been heard.
func (c *Census) Touch(mac groups.MAC) {
	if c.standings != nil {
		c.touched[mac] = struct{}{}
	}
}

// Reset notes that the definitions have changed.
func (c *Census) Reset() { *c = Census{} }

func (c *Census) add(s standing, n int) {
	if s.ready {
		c.ready += n
	}
	if s.ready && s.up {
		addAt(c.up, s.reported, n)
	}
	if !s.confirmed {
		return
	}
	c.confirmed += n
	if s.passed {
		c.passed += n
	} else {
		addAt(c.waiting, s.reported, n)
	}
}

func addAt(counts map[int64]int, second int64, n int) {
	counts[second] += n
	if counts[second] == 0 {
		delete(counts, second)
	}
}

func (c *Census) recount(v View, id string, mac groups.MAC) {
	c.add(c.standings[mac], -1)
	delete(c.standings, mac)
	if m := v.Records.Machine(mac); m != nil && m.Node.Gate == id {
		earliest, _ := v.Records.LastReport(m)
		up := !m.knownDown() && !m.Node.Stopped && m.Roll.Ticket == ""
		s := standing{v.confirmed(m), m.Node.Passed, m.Node.Ready && v.memberPlan(m) != nil, up, earliest.Unix()}
		c.standings[mac] = s
		c.add(s, 1)
	}
}

// Tally is how many of a gate's members are confirmed, how many of those help to open it, how many are ready,
// and how many of those are up and have reported recently.
type Tally struct{ Confirmed, Counting, Ready, Up int }

// Tally counts a gate's members. It takes a report to have come at the start of its second.
func (v View) Tally(id string) (t Tally) {
	v.Records.Census(id, func(c *Census) { t = c.tally(v, id) })
	return t
}

func (c *Census) tally(v View, id string) Tally {
	if c.standings == nil {
		c.standings, c.waiting, c.up = map[groups.MAC]standing{}, map[int64]int{}, map[int64]int{}
		members, _ := v.Records.Members(id)
		for m := range members {
			c.recount(v, id, m.MAC)
		}
	}
	for mac := range c.touched {
		c.recount(v, id, mac)
	}
	c.touched = map[groups.MAC]struct{}{}
	t := Tally{Confirmed: c.confirmed, Counting: c.passed, Ready: c.ready}
	for second := v.Now.Unix(); v.within(time.Unix(second, 0), recentWithin); second-- {
		t.Counting += c.waiting[second]
		t.Up += c.up[second]
	}
	return t
}

// tallyFor returns no counts for a gate that has too few members, so that it is cheap to ask about.
func (v View) tallyFor(b *Bootstrap) Tally {
	if _, present := v.Records.Members(b.ID); present < b.Members {
		return Tally{}
	}
	return v.Tally(b.ID)
}
