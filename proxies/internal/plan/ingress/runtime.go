package ingress

import (
	"cmp"
	"fmt"

	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tsservice"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// Losses describes the traffic that a group's members would lose if the group changed to each runtime.
func Losses(in *members.Inputs) (losses workload.Losses) {
	live, size := readFiles(in.Mounted()), 0
	served := map[string][]string{} // host names, by member
	for hostname, name := range in.Reports[in.Parent.Name].Names {
		if live.has(tsservice.Prefix + hostname) {
			served[name.Member] = append(served[name.Member], hostname)
			size += nameSize + len(live.web[tsservice.Prefix+hostname])
		}
	}
	for _, from := range in.Members {
		m := readMember(in, from)
		for _, hostname := range served[m.Ref.String()] {
			site, stored := live.sites[tsservice.Prefix+hostname]
			switch {
			case m.action == members.Serve:
				site = m.site(in.Reports[in.Parent.Name].Names[hostname].FQDN)
			case m.action == members.Keep && !stored:
				m.losses.OnBuiltin = "it is invalid and is served with its last valid config; correct it first"
			case site.Table != nil || site.Forward != nil && (site.Forward.ProxyProtocol != 0 || m.isExternalName()):
				m.losses.OnTailscale = cmp.Or(m.losses.OnTailscale, "it is served with its last valid config, which needs the runtime builtin")
			}
			size += len(plan.Encode(site))
			losses.OnBuiltin, losses.OnTailscale = cmp.Or(losses.OnBuiltin, m.describeLoss(m.losses.OnBuiltin)), cmp.Or(losses.OnTailscale, m.describeLoss(m.losses.OnTailscale))
		}
	}
	if size > maxConfigSize {
		losses.OnBuiltin = fmt.Sprintf("the routes for both runtimes would be above the limit of %d KiB; move some members to another ProxyGroup", maxConfigSize>>10)
	}
	return losses
}

func (m *member) describeLoss(loss string) string {
	if loss == "" {
		return ""
	}
	return "of " + m.Ref.Describe() + ": " + loss
}
