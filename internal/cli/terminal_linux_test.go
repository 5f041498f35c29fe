package cli_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// openTerminal returns a real terminal, and what has been shown on it.
func openTerminal(t *testing.T, width, height uint16) (*os.File, *st.Buffer) {
	control, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	st.Must(t, err)
	fd := int(control.Fd())
	st.Must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	st.Must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: width, Row: height}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	st.Must(t, err)
	screen, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	st.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	shown := &st.Buffer{}
	go func() {
		_, _ = io.Copy(shown, control) // until the screen is closed
		_ = control.Close()
	}()
	return screen, shown
}

func TestWatchOnATerminalFitsItAndHasProblemsFirst(t *testing.T) {
	s := st.Start(t, st.Cluster(20))
	node := s.Node(st.MAC(15), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	_, err := node.Report(t.Context(), "failure\tbroken \x1b[2J"+strings.Repeat("long", 50))
	st.Must(t, err)
	screen, shown := openTerminal(t, 100, 10)
	background(t, "machines -w --state-path "+s.Config.StatePath, screen, &st.Buffer{})
	awaitText(t, shown, "and 14 more")
	lines := strings.Split(shown.String(), "\x1b[K\r\n")
	st.Contains(t, lines[0], "0 of 20 machines ready, 1 problem")
	st.Contains(t, lines[3], "\x1b[31m"+st.MAC(15), "broken ?[2J", "…\x1b[0m")
}
