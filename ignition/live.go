package ignition

import "github.com/pilotlight-boot/pilotlight/profiles"

const guardUnit = "pilotlight-guard.service"

// guardFragment is what every live system gets. more are further pairs for its settings.
func guardFragment(req Request, enabled bool, more ...string) *fragment {
	f := base(req.Server)
	f.add(settingsFile, settings(req, append([]string{"profile", req.Plan.Profile.ID}, more...)...))
	f.addScripts("guard.sh", "disks.sh")
	f.addUnit(guardUnit, enabled)
	f.addStatic(req.Static)
	return f
}

// installerFragment guards an installer of the user's own.
func installerFragment(req Request) *fragment {
	f := guardFragment(req, false)
	f.addDropIn(req.Plan.Profile.Installer, "installer.conf")
	return f
}

// Live returns the complete config of the live system of a profile that InstallsOwnConfig.
func Live(req Request) ([]byte, error) {
	profile := req.Plan.Profile
	install := profile.Install
	switch {
	case install == nil:
		return installerFragment(req).encode(3)
	case install.InventoryOnly:
		return guardFragment(req, true, "install", install.Mode()).encode(3)
	}
	pairs := []string{"install", install.Mode(),
		"config_url", req.Server.BootURL + "/ignition?" + req.Labels.Query() + "&" + deferPair}
	if image, found := profile.Images[install.Image]; found {
		pairs = append(pairs, "image", req.Server.BootURL+image.Path(), "digest", image.Digest())
	}
	if req.Static != nil {
		pairs = append(pairs, "static", "yes")
	}
	f := guardFragment(req, false, pairs...)
	f.addScripts("install.sh")
	switch install.OS {
	case profiles.Flatcar:
		f.addUnit(profiles.InstallUnit, true)
		f.addDropIn(profiles.InstallUnit, "installer.conf")
	case profiles.FedoraCoreOS:
		// Any file in this folder has the system boot into its installer, with RAID and LVM left off.
		f.files = append(f.files,
			file{path: "/etc/coreos/installer.d/pilotlight.yaml", mode: 0o600, contents: []byte("offline: true\n")})
		f.addDropIn(profiles.CoreOSInstaller, "installer.conf")
		f.addDropIn(profiles.CoreOSInstaller, "prepare.conf")
	}
	return f.encode(3)
}
