package device_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plantest"
)

const retryAnnotation = "tailbridge/login-retry"

// proxy is a dedicated one that runs as the recorded device "ours". Tailscale has not answered anything.
type proxy struct {
	device.Planner
	r    device.Replica
	want device.Want
}

func running() *proxy {
	in := plantest.Inputs(api.Ref{})
	meta := plantest.Meta("tailscale", "wiki-0")
	p := &proxy{
		Planner: device.Planner{Settings: in.Settings, Requests: in.Requests, StatefulSet: "set", Record: device.Record{
			"ours": {Replica: "wiki-0", MachineKey: "mkey:ours", LoginServer: in.Tailnet.LoginServer, Client: plantest.Client, StatefulSet: "set"},
		}},
		want: device.Want{
			State: meta, Config: meta, Settings: device.Config{ServerURL: in.Tailnet.LoginServer, Hostname: "wiki"}, Tags: []string{"tag:k8s"}, ExitsWhenLoggedOut: true,
			Render: func(settings device.Config) device.Files { return settings.ForDedicated(nil, false) },
		},
	}
	secret := &corev1.Secret{ObjectMeta: plantest.Meta("tailscale", "wiki-0", api.AnnotationDeviceTags, "tag:k8s"), Data: p.want.Render(p.want.Settings)}
	secret.ResourceVersion, p.r = "1", device.Replica{Name: "wiki-0", State: secret, Config: secret, Pod: plantest.Pod("wiki-0", 0)}
	plantest.LogIn(&p.r, "ours")
	return p
}

func (p *proxy) keep() []string {
	return p.describe(func() device.Plan { return p.Keep(p.r, p.want) })
}

func (p *proxy) remove() []string {
	return p.describe(func() device.Plan { return p.Remove(p.r, remote.ParentDeleted) })
}

func (p *proxy) describe(planned func() device.Plan) (lines []string) {
	before := sets.KeySet(p.Record)
	out := planned()
	p.Finish()
	say := func(holds bool, line string) {
		if holds {
			lines = append(lines, line)
		}
	}
	say(out.Restart != "", "restart")
	say(out.Delete, "delete Secret")
	say(out.Reconfigures, "reconfigure")
	if edit := out.Config; edit != nil {
		key, had := device.Replica{Config: &corev1.Secret{Data: edit.Set}}.Configured().AuthKey, p.r.Configured().AuthKey
		say(edit.Set != nil && key != had && key != "", "store "+key)
		say(edit.Set != nil && key != had && key == "", "drop "+had)
		say(edit.Set != nil && key == had && !out.Reconfigures, "rewrite config")
		say(edit.Annotations[retryAnnotation] != "", "retry login")
		say(slices.Contains(edit.Unset, kubetypes.KeyReissueAuthkey), "unset request")
	}
	for _, call := range p.Calls {
		lines = append(lines, plantest.Describe(call))
	}
	for _, id := range sets.List(before.SymmetricDifference(sets.KeySet(p.Record))) {
		say(before.Has(id), "forget "+id)
		say(!before.Has(id), "record "+id)
	}
	return lines
}

func noPod(p *proxy)      { p.r.Pod = nil }
func noSecret(p *proxy)   { p.r.State, p.r.Config = nil, nil }
func unrecorded(p *proxy) { clear(p.Record) }
func brandNew(p *proxy)   { noPod(p); noSecret(p); unrecorded(p) }
func retagged(p *proxy)   { p.want.Tags = []string{"tag:other"} }
func keyMade(p *proxy) {
	p.Answers.AuthKeys["wiki-0"] = remote.AuthKey{ID: "new", Secret: "new-key", Tags: []string{"tag:k8s"}, Created: p.Now}
}

func after(d time.Duration) func(*proxy) { return func(p *proxy) { p.Now = p.Now.Add(d) } }
func gone(id string) func(*proxy)        { return func(p *proxy) { p.Answers.Gone.Insert(id) } }

func revoked(id string) func(*proxy) {
	return func(p *proxy) { p.Answers.Revoked.Insert(remote.ReplicaKey{Replica: "wiki-0", ID: id}) }
}

func reports(key, value string) func(*proxy) {
	return func(p *proxy) { p.r.State.Data[key] = []byte(value) }
}

func annotated(key, value string) func(*proxy) {
	return func(p *proxy) { p.r.State.Annotations[key] = value }
}

func hasKey(p *proxy) {
	settings := p.want.Settings
	settings.AuthKey = "old-key"
	maps.Copy(p.r.Config.Data, p.want.Render(settings))
	p.r.Config.Annotations[api.AnnotationKeyID], p.r.Config.Annotations[api.AnnotationKeyIssuedAt] = "old", p.Stamp()
}

func neverJoined(p *proxy) {
	unrecorded(p)
	p.r.State.Data, p.r.Pod.Status.Conditions = p.want.Render(p.want.Settings), nil
	hasKey(p)
}

func loginFails(p *proxy) {
	p.r.Pod.Status.Conditions = nil
	reports(kubetypes.KeyReissueAuthkey, p.r.Configured().AuthKey)(p)
}

func answers(identity remote.Identity) func(*proxy) {
	return func(p *proxy) {
		identity.Reported, identity.Version, identity.At = p.r.ReportedID(), "1", p.Now
		p.Answers.Identities["wiki-0"] = identity
	}
}

var (
	exists  = answers(remote.Identity{Presence: remote.Present, ID: "ours", MachineKey: "mkey:ours"})
	online  = answers(remote.Identity{Presence: remote.Present, ID: "ours", MachineKey: "mkey:ours", Online: true})
	expired = answers(remote.Identity{Presence: remote.Present, ID: "ours", MachineKey: "mkey:ours", Expired: true})
	absent  = answers(remote.Identity{Presence: remote.Absent})
	lies    = reports(kubetypes.KeyDeviceID, "theirs")
)

// callsFail fails all that the proxy asks for, so it comes last in a row.
func callsFail(p *proxy) {
	p.Keep(p.r, p.want)
	for _, call := range p.Calls {
		p.Answers.Failures[call.Key()] = remote.Failure{Message: "the API is down"}
	}
	p.Calls = nil
}

func TestAuthKeys(t *testing.T) {
	row := plantest.Table(t, running, (*proxy).keep)
	row("a running proxy costs nothing", "")
	row("a new proxy gets no Secret before its key", "create-key 0", brandNew)
	row("a key that was made is stored, and no second one is asked for", "store new-key", brandNew, keyMade)
	row("a key that a refused Secret kept out is offered again", "store new-key", brandNew, keyMade, after(time.Hour))
	row("a key that is too old to store is revoked", "revoke-key new", brandNew, keyMade, after(device.KeyLife))
	row("a key with outdated tags is revoked", "revoke-key new", brandNew, keyMade, retagged)
	row("a key that is not needed after all is revoked", "revoke-key new", keyMade)
	row("a key waits to be tried", "", neverJoined, after(time.Hour))
	row("a spent key is dropped without disturbing the proxy", "drop old-key", hasKey)
	row("a key that failed is not replaced at once", "", neverJoined, loginFails, after(9*time.Second))
	row("a key that failed is revoked first", "revoke-key old", neverJoined, loginFails, after(10*time.Second))
	row("a key that failed is then replaced", "create-key 0", neverJoined, loginFails, after(10*time.Second), revoked("old"))
	often := annotated("tailbridge/auth-key-reissues", "40")
	row("keys slow down", "", neverJoined, loginFails, often, revoked("old"), after(9*time.Minute))
	row("keys never slow down beyond ten minutes", "create-key 0", neverJoined, loginFails, often, revoked("old"), after(10*time.Minute))
}

func TestAFailedLoginCostsNoIdentity(t *testing.T) {
	retried := func(count string) func(*proxy) {
		return annotated(retryAnnotation, `{"count":`+count+`,"at":"`+plantest.Start.Format(time.RFC3339)+`"}`)
	}
	stillReady := reports(kubetypes.KeyReissueAuthkey, "no-authkey")
	k8sProxy := func(p *proxy) { p.want.ExitsWhenLoggedOut = false }
	row := plantest.Table(t, running, (*proxy).keep)
	row("the API is asked first", "identify ours", loginFails)
	row("a device that exists tries again", "retry login; unset request", loginFails, exists)
	row("a device that the API cannot tell of tries again", "retry login; unset request; identify ours", loginFails, callsFail)
	row("an unrecorded device tries again too", "retry login; unset request; identify 0", unrecorded, loginFails, callsFail)
	row("a key on offer is not given to a device that exists", "retry login; unset request; revoke-key new", loginFails, exists, keyMade)
	row("the stored retry restarts its Pod", "restart", annotated(retryAnnotation, `{"count":1,"pod":"uid-wiki-0"}`))
	row("the stored retry spares the next Pod", "", annotated(retryAnnotation, `{"count":1,"pod":"earlier"}`))
	row("the second retry waits", "", loginFails, exists, retried("1"), after(9*time.Second))
	row("retries go on for ever, a minute apart", "retry login; unset request", loginFails, exists, retried("1000"), after(time.Minute))
	row("a proxy that has logged in since is not restarted", "unset request", stillReady, exists)
	row("a ready k8s-proxy that is connected is not restarted", "unset request", k8sProxy, stillReady, online)
	row("a ready k8s-proxy that is not connected is", "retry login; unset request", k8sProxy, stillReady, exists)
	row("a device that is gone gets a new key", "create-key 0", loginFails, absent)
	row("the new key reaches the proxy", "store new-key", loginFails, absent, keyMade)
	row("an expired device is deleted before it is replaced", "delete-device ours (key-expired)", loginFails, expired)
	row("an expired device is replaced once it is deleted", "create-key 0", loginFails, expired, gone("ours"))
	row("an expiry from before the Secret changed is asked about again", "identify ours", loginFails, expired, func(p *proxy) { p.r.State.ResourceVersion = "2" })
}

func TestOnlyProvenDevicesAreTouched(t *testing.T) {
	listed := func(ids ...string) func(*proxy) {
		return func(p *proxy) { p.Tailnet.Listed, p.Tailnet.ListedAt = sets.New(ids...), p.Now }
	}
	otherClient := func(p *proxy) { p.Tailnet.Client = "other" }
	row := plantest.Table(t, running, (*proxy).keep)
	row("an unrecorded device is identified", "identify 0", unrecorded)
	row("a device with the Secret's machine key is recorded", "record ours", unrecorded, exists)
	row("a listed device costs no call", "", listed("ours"))
	row("a device that a listing lacks is only asked about", "identify ours", listed("other"))
	row("credentials of another tailnet change nothing", "identify ours", otherClient, listed("other"), callsFail)
	row("a device stays with its login server until it is found at another", "identify ours", otherClient, func(p *proxy) { p.want.Settings.ServerURL = "https://other.example" }, callsFail)
	row("a proxy whose device is proven gone logs in again", "retry login; unset request", absent)
	row("a proxy that has written its Secret since may be a new device with the same ID", "identify ours", absent, func(p *proxy) { p.r.State.ResourceVersion = "2" })
	row("edited tags are sent", "set-tags ours", retagged)
	row("edited tags are sent once", "", retagged, func(p *proxy) { p.Answers.Tags["ours"] = "tag:other" })
	row("tags are put back after a call that may have worked", "set-tags ours", func(p *proxy) { p.Answers.Tags["ours"] = "" })
	row("an unrecorded device is not retagged", "identify 0", unrecorded, retagged)
	row("a false ID is not retagged, and costs the true device nothing", "identify 0", lies, retagged)
	row("behind a false ID the true device is retagged", "set-tags ours", lies, exists, retagged)
	row("a second false ID waits a minute for its search", "", lies, exists, reports(kubetypes.KeyDeviceID, "third"))
	row("an ID that only tailscaled's state has still counts", "", reports(kubetypes.KeyDeviceID, ""), func(p *proxy) { p.r.LoggedInAs = "ours" })
	row("a Secret that has keys and names no device costs no device", "", reports(kubetypes.KeyDeviceID, ""), hasKey)
	row("a Pod whose Secret was deleted stops before its device is deleted", "restart", noSecret)
	row("a device whose Secret is lost is deleted before another joins", "delete-device ours (identity-lost)", noSecret, noPod)
	row("another joins once it is deleted", "create-key 0; forget ours", noSecret, noPod, gone("ours"))
	row("a device that never ran in this StatefulSet is not deleted", "create-key 0", noSecret, noPod, func(p *proxy) { p.StatefulSet = "restored" })
}

func TestConfig(t *testing.T) {
	row := plantest.Table(t, running, (*proxy).keep)
	row("an edit reaches the proxy without a restart", "reconfigure", func(p *proxy) { p.want.Settings.AcceptRoutes = true })
	row("a damaged config is rewritten", "reconfigure", reports("cap-107.hujson", "{"))
	row("a proxy that has lost its target restarts", "restart", func(p *proxy) { p.r.TargetLost = true })
	row("a change made while the proxy booted is written again", "rewrite config",
		annotated(api.AnnotationConfigChangedAt, plantest.Start.Add(-time.Hour-time.Second).Format(time.RFC3339)))
}

// withAService makes the proxy a group's replica, whose config has told it to advertise a Tailscale Service since now.
func withAService(p *proxy) {
	p.want.Settings.AdvertiseServices, p.want.Render = []string{"svc:shop"}, device.Config.ForGroup
	p.r.Config = &corev1.Secret{ObjectMeta: *p.r.State.ObjectMeta.DeepCopy(), Data: p.want.Render(p.want.Settings)}
	p.r.Config.Annotations[api.AnnotationConfigChangedAt] = p.Stamp()
}

func TestAReplicaThatMissedAChangeOfItsServices(t *testing.T) {
	advertises := func(services ...string) func(*proxy) { return func(p *proxy) { p.r.Advertising = services } }
	row := plantest.Table(t, running, (*proxy).keep)
	row("it gets time to reload", "", withAService, after(10*time.Second))
	row("then its config is written again", "rewrite config", withAService, after(time.Minute))
	row("also if it still advertises a withdrawn one", "rewrite config", withAService, advertises("svc:shop", "svc:old"), after(time.Minute))
	row("one that has reloaded is left alone", "", withAService, advertises("svc:shop"), after(time.Minute))
	row("so is one that has stopped answering", "", withAService, after(time.Minute), func(p *proxy) { p.r.Pod.Status.Conditions = nil })
	row("and one whose node is down", "", withAService, after(time.Minute), func(p *proxy) { p.r.NodeDown = true })

	// The kubelet can skip versions of a Secret, so no rewrite may bring back bytes that the proxy has seen.
	p := running()
	withAService(p)
	seen := sets.New(string(p.r.Config.Data[api.GroupConfigKey]))
	for range 10 {
		after(time.Hour)(p)
		if edit := p.Keep(p.r, p.want).Config; edit != nil && edit.Set != nil {
			content := string(edit.Set[api.GroupConfigKey])
			if seen.Has(content) {
				t.Fatalf("the config is %q again", content)
			}
			seen.Insert(content)
			p.r.Config.Data, p.r.Config.Annotations[api.AnnotationConfigChangedAt] = edit.Set, p.Stamp()
		}
	}
	if rewrites := seen.Len() - 1; rewrites != 4 {
		t.Errorf("the config was rewritten %d times, want 4", rewrites)
	}
}

func TestReclaimingAHostname(t *testing.T) {
	optIn := func(p *proxy) {
		p.want.Reclaim, p.Settings.InstallationTag = true, "tag:k8s"
	}
	heldBy := func(id, foundFor string) func(*proxy) {
		return func(p *proxy) {
			p.Answers.NameHolders["wiki"] = remote.NameHolder{ID: id, FoundFor: foundFor, At: p.Now}
		}
	}
	misnamed := reports(kubetypes.KeyDeviceFQDN, "wiki-1."+plantest.Domain)
	row := plantest.Table(t, running, (*proxy).keep)
	row("nothing is deleted without the annotation", "", misnamed, heldBy("dead", "ours"))
	row("nothing is deleted without the installation's tag", "create-key 0", brandNew, heldBy("dead", ""), func(p *proxy) { p.want.Reclaim = true })
	row("a new proxy looks for the holder first", "find-name-holder wiki", brandNew, optIn)
	row("a dead holder is deleted", "delete-device dead (holds-reclaimed-hostname)", brandNew, optIn, heldBy("dead", ""))
	row("an old answer deletes nothing", "find-name-holder wiki", brandNew, optIn, heldBy("dead", ""), after(time.Minute))
	row("a free name is joined under", "create-key 0", brandNew, optIn, heldBy("", ""))
	row("a misnamed device joins again once the name is free", "delete-device ours (rejoins-under-reclaimed-hostname)", optIn, misnamed, heldBy("dead", "ours"), gone("dead"))
	row("a misnamed device stays while the holder lives", "", optIn, misnamed, heldBy("", "ours"))
	row("a device that joined after the name was freed stays", "", optIn, misnamed, heldBy("dead", "earlier"), gone("dead"))
}

func TestRemove(t *testing.T) {
	stopping := func(p *proxy) { plantest.Delete(p.r.Pod) }
	row := plantest.Table(t, running, (*proxy).remove)
	row("nothing is deleted while the Pod runs", "")
	row("nothing is deleted while the Pod drains", "", stopping, after(59*time.Second))
	row("a Pod on a dead node is not waited for", "delete-device ours (parent-deleted)", stopping, after(time.Minute))
	row("the device is deleted before its Secret", "delete-device ours (parent-deleted)", noPod)
	row("a revoked key says nothing of a device with the same ID", "delete-device ours (parent-deleted)", noPod, revoked("ours"))
	row("the Secret is deleted before the entry in the record", "delete Secret", noPod, gone("ours"))
	row("the record finds a device whose Secret was collected", "delete-device ours (parent-deleted)", noPod, noSecret)
	row("the entry is deleted last", "forget ours", noPod, noSecret, gone("ours"))
	row("an unrecorded device keeps its Secret until the API answers", "identify 0", noPod, unrecorded)
	row("an unrecorded device that is absent frees its Secret", "delete Secret", noPod, unrecorded, absent)
	row("a false ID is never deleted", "delete-device ours (parent-deleted); record ours", noPod, unrecorded, lies, exists)
	row("an unspent key is revoked before its Secret is deleted", "revoke-key old", neverJoined, noPod)
	row("a proxy that never joined needs no search", "delete Secret", neverJoined, noPod, revoked("old"))
	row("a proxy that stored only its machine key is searched for", "identify 0", neverJoined, reports("_machinekey", "private"), noPod, revoked("old"))
}

func TestHoldsState(t *testing.T) {
	row := plantest.Table(t, running, func(p *proxy) []string {
		if p.HoldsState(p.r) {
			return []string{"holds"}
		}
		return nil
	})
	row("a Secret with an identity does", "holds", unrecorded)
	row("a Secret with only an unspent key does not", "", neverJoined)
	row("a config whose state is yet to be restored does", "holds", unrecorded, func(p *proxy) { p.r.State = nil })
	row("a record alone does", "holds", noSecret)
	row("a record of a device that is gone does not", "", noSecret, gone("ours"))
}

func TestARecordIsReadBackWithoutItsDamagedEntries(t *testing.T) {
	want := running().Record
	data := want.Data()
	data["damaged"], data["unproven"] = "{", `{"replica":"wiki-0"}`
	if got := device.ReadRecord(&corev1.ConfigMap{Data: data}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestStatusOfAReplica(t *testing.T) {
	row := plantest.Table(t, running, func(p *proxy) []string {
		status := p.r.Status()
		if p.r.Ready() {
			return []string{"ready", status.Hostname, strings.Join(status.TailnetIPs, " ")}
		}
		return []string{"not ready"}
	})
	row("a running proxy is ready", "ready; wiki.example.ts.net; 100.64.0.1 fd7a:115c:a1e0::1")
	row("one on a node that is down is not", "not ready", func(p *proxy) { p.r.NodeDown = true })
	row("one whose Secret an earlier Pod wrote is not", "not ready", reports(kubetypes.KeyPodUID, "earlier"))
	row("one that asks for a key is not", "not ready", reports(kubetypes.KeyReissueAuthkey, ""))
}

func TestTheRecordHasTheLatestObstacle(t *testing.T) {
	listed := func(obstacle string, age time.Duration) func(*proxy) {
		return func(p *proxy) {
			p.Tailnet.Listed, p.Tailnet.ListedAt, p.Tailnet.Obstacles = sets.New("ours"), p.Now.Add(-age), map[string]string{"ours": obstacle}
		}
	}
	identified := func(p *proxy) {
		p.Answers.Identities["wiki-0"] = remote.Identity{Presence: remote.Present, ID: "ours", Reported: "ours", Obstacle: "unapproved", At: p.Now.Add(-time.Second)}
	}
	row := plantest.Table(t, running, func(p *proxy) []string {
		entry := p.Record["ours"]
		entry.Obstacle, entry.ObstacleAt = "locked", p.Now.Add(-10*time.Second)
		p.Record["ours"] = entry
		return append(p.keep(), p.Record["ours"].Obstacle)
	})
	row("no answer changes nothing", "locked")
	row("a listing clears it", "", listed("", 0))
	row("a listing from before it was recorded does not", "locked", listed("", 20*time.Second))
	row("an answer outranks an earlier listing", "unapproved", listed("", 2*time.Second), identified)
	row("a listing outranks an earlier answer", "", listed("", 0), identified)
}
