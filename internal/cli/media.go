package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

func (a *app) media() *cobra.Command {
	var replace bool
	save := func(ctx context.Context, api *client.Client, args []string) error {
		var saved struct {
			File     string   `json:"file"`
			Machine  string   `json:"machine,omitempty"`
			Warnings []string `json:"warnings,omitempty"`
		}
		if saved.File = args[len(args)-1]; len(args) == 2 {
			saved.Machine = args[0]
		}
		if !strings.EqualFold(filepath.Ext(saved.File), ".iso") { // it may be a machine's name, or a disk's
			return usagef("%q does not end in .iso; name the file to write, and copy that to a stick with dd", saved.File)
		}
		if _, err := os.Lstat(saved.File); err == nil && !replace {
			return fmt.Errorf("%s already exists; name another file, or pass --replace", saved.File)
		}
		err := durable.Write(saved.File, func(w io.Writer) (err error) {
			saved.Warnings, err = api.Media(ctx, saved.Machine, w)
			return err
		})
		if err == nil {
			err = os.Chmod(saved.File, 0o644) // it has no secret, and a hypervisor or a web server has to read it
		}
		return a.result(saved, err, func() {
			for _, warning := range saved.Warnings {
				a.notef("warning: %s", warning)
			}
			a.printf("%s boots %s, as a CD or from USB. It has no secret.\n", saved.File,
				cmp.Or(saved.Machine, "any machine that has DHCP"))
		})
	}
	c := a.remote("media [MACHINE] FILE.iso", "Make an image that boots a machine without PXE", save)
	c.Flags().BoolVar(&replace, "replace", false, "overwrite the file")
	c.ValidArgsFunction = nil // the shell completes file names
	return c
}
