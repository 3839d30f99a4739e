package cluster

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// FirewallMode returns the value of proxyConfig.firewallMode that suits the lab's proxy image. A lab with
// workers uses iptables, which is the image's default.
func (l Layout) FirewallMode() string {
	if l.Workers > 0 {
		return "iptables"
	}
	return "nftables"
}

// iptablesFiles returns the legacy iptables binary with its extensions and shared libraries. The official image has it too.
func iptablesFiles(ctx context.Context) ([]image.File, error) {
	const path = "/usr/sbin/xtables-legacy-multi"
	program, err := tools.File(ctx, "xtables-legacy-multi")
	if err != nil {
		return nil, err
	}
	root := strings.TrimSuffix(program, path)
	files := []image.File{{Path: path, Source: program}, {Path: "/bin/iptables", Link: path}, {Path: "/bin/ip6tables", Link: path}}
	extensions, err := filepath.Glob(root + "/usr/lib/*/xtables/*.so")
	if err != nil {
		return nil, err
	}
	var unpacked string
	for _, extension := range extensions {
		files, unpacked = append(files, image.File{Path: strings.TrimPrefix(extension, root), Source: extension}), filepath.Dir(filepath.Dir(extension))
	}
	ldd := exec.CommandContext(ctx, "ldd", program)
	ldd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+unpacked)
	needed, err := process.Output(ldd)
	for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(needed, -1) {
		files = append(files, image.File{Path: strings.TrimPrefix(library[1], root), Source: library[1]})
	}
	return files, err
}
