package table

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// This package cannot import the operator's definition of a report. The test beside that definition
// checks that the operator writes this file, so one of the two tests fails if the formats drift apart.
func TestAdvertisementsReadsTheOperatorsReport(t *testing.T) {
	const path = "../../../proxies/internal/plan/report/testdata/report.json"
	stored, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	got := advertisements([]*corev1.ConfigMap{{Data: map[string]string{filepath.Base(path): string(stored)}}})
	// The file's other Tailscale Service is being released, so it is left out.
	want := map[string]advertisement{"svc/shop/wiki": {Member: "svc/shop/wiki", FQDN: "wiki.example.ts.net", Addresses: []string{"100.100.0.1"}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
