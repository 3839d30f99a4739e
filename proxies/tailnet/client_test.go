package tailnet

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	lab "github.com/tailbridge/tailbridge/lab/tailnet"
)

var k8s = []string{"tag:k8s"}

// fixture is a client of a tailnet of its own.
type fixture struct {
	*Client
	t       *testing.T
	admin   *lab.Admin
	options Options
}

func newFixture(t *testing.T, edit func(*Options)) fixture {
	t.Parallel()
	server, err := lab.Listen("127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { server.Close() })
	options := optionsFor(t, server.URL+"/")
	if edit != nil {
		edit(&options)
	}
	client, err := New(options, nil)
	must(t, err)
	return fixture{client, t, server.Admin(), options}
}

// optionsFor saves the credentials as an editor on Windows would.
func optionsFor(t *testing.T, url string) Options {
	dir := t.TempDir()
	options := Options{
		LoginServer:       url,
		ClientIDFile:      filepath.Join(dir, "client_id"),
		ClientSecretFile:  filepath.Join(dir, "client_secret"),
		IdentityTokenFile: filepath.Join(dir, "token"),
	}
	save(t, options.ClientIDFile, lab.ClientID+"\r\n")
	save(t, options.ClientSecretFile, " "+lab.ClientSecret+"\r\n")
	return options
}

func save(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func (f fixture) createKey() error {
	_, err := f.CreateKey(f.t.Context(), k8s, "", time.Hour)
	return err
}

func (f fixture) calls(op lab.Op) int {
	state, err := f.admin.State(f.t.Context())
	must(f.t, err)
	return state.Count(lab.Call{Op: op})
}

func TestLifeOfAKeyAndItsDevice(t *testing.T) {
	f, ctx := newFixture(t, nil), t.Context()
	key, err := f.CreateKey(ctx, k8s, "tailbridge shop/ledger.é "+strings.Repeat("x", 60), time.Hour)
	must(t, err)
	if life := key.Expires.Sub(key.Created); life != time.Hour {
		t.Errorf("the key lasts %v", life)
	}
	member, err := f.admin.Join(ctx, key.Secret, "wiki")
	must(t, err)
	_, err = f.admin.Join(ctx, key.Secret, "wiki")
	wantError(t, err, "already used")

	must(t, f.SetTags(ctx, member.ID, []string{"tag:billing"}))
	devices, err := f.Devices(ctx)
	must(t, err)
	if len(devices) != 1 || devices[0].ID != member.ID || devices[0].Name != "wiki.lab.ts.net" || devices[0].Tags[0] != "tag:billing" {
		t.Errorf("got the devices %+v", devices)
	}
	for _, id := range []string{member.ID, member.ID, ""} {
		must(t, f.DeleteDevice(ctx, id))
	}
	if _, err := f.Device(ctx, member.ID); !errors.Is(err, ErrNotFound) {
		t.Errorf("reading a deleted device: %v", err)
	}
	if n := f.calls(lab.OpToken); n != 1 {
		t.Errorf("fetched %d tokens", n)
	}
}

func TestRevokedKeyIsNotListed(t *testing.T) {
	f, ctx := newFixture(t, nil), t.Context()
	must(t, errors.Join(f.createKey(), f.createKey()))
	before, err := f.Keys(ctx)
	must(t, err)
	must(t, errors.Join(f.RevokeKey(ctx, before[0].ID), f.RevokeKey(ctx, before[0].ID)))
	after, err := f.Keys(ctx)
	must(t, err)
	if diff := cmp.Diff(before[1:], after); diff != "" || len(after) != 1 {
		t.Error(after, diff)
	}
}

func TestServiceSurvivesBeingReadAndWrittenBack(t *testing.T) {
	f, ctx := newFixture(t, nil), t.Context()
	must(t, f.PutService(ctx, Service{Name: "svc:shop", DisplayName: "Shop", Tags: k8s, Annotations: map[string]string{"a": "b"}}))
	service, err := f.Service(ctx, "svc:shop")
	must(t, err)
	service.Ports = []string{"tcp:443"}
	must(t, f.PutService(ctx, service))
	listed, err := f.Services(ctx)
	must(t, err)
	if diff := cmp.Diff([]Service{service}, listed); diff != "" || len(service.Addrs) != 2 || service.DisplayName != "Shop" {
		t.Error(service, diff)
	}
	must(t, errors.Join(f.DeleteService(ctx, "svc:shop"), f.DeleteService(ctx, "svc:shop")))
	if _, err := f.Service(ctx, "svc:shop"); !errors.Is(err, ErrNotFound) {
		t.Errorf("reading a deleted Service: %v", err)
	}
}

func TestUnownedTagIsNamedAndHarmsNoOther(t *testing.T) {
	f := newFixture(t, nil)
	_, err := f.CreateKey(t.Context(), []string{lab.UnownedTag}, "", time.Hour)
	wantError(t, err, lab.UnownedTag)
	must(t, f.createKey())
}

func TestRotatedSecretIsUsedAtOnce(t *testing.T) {
	f := newFixture(t, nil)
	must(t, f.createKey())
	must(t, f.admin.PutClient(t.Context(), lab.Client{ID: lab.ClientID, Secret: "new"}))
	wantError(t, f.createKey(), "refused the credentials (HTTP 401)")
	save(t, f.options.ClientSecretFile, "")
	wantError(t, f.createKey(), "client_secret is empty")
	save(t, f.options.ClientSecretFile, "new\n")
	must(t, f.createKey())
}

func TestRevokedTokenIsReplacedWithinTheCall(t *testing.T) {
	f := newFixture(t, nil)
	must(t, f.createKey())
	must(t, f.admin.PutClient(t.Context(), lab.Client{ID: lab.ClientID, Secret: lab.ClientSecret}))
	must(t, f.createKey())
	if n := f.calls(lab.OpToken); n != 2 {
		t.Errorf("fetched %d tokens", n)
	}
}

func TestWorkloadIdentityFollowsTheProjectedToken(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.ClientID, o.ClientIDFile, o.ClientSecretFile = "federated\n", "", "" })
	must(t, f.admin.PutClient(t.Context(), lab.Client{ID: "federated", Federated: true}))
	project := func(life time.Duration) {
		claims := fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(life).Unix())
		save(t, f.options.IdentityTokenFile, "e30."+base64.RawURLEncoding.EncodeToString(claims)+".c2ln")
	}
	project(-time.Hour)
	wantError(t, f.createKey(), "federated identity")
	project(time.Hour)
	must(t, f.createKey())
}

func TestBadOptionsNameTheFlag(t *testing.T) {
	for flag, options := range map[string]Options{
		"--login-server":   {LoginServer: "headscale.example", ClientID: "x"},
		"--client-id-file": {ClientSecretFile: "x"},
	} {
		_, err := New(options, nil)
		wantError(t, err, flag)
	}
}
