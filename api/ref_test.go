package api

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Users commit this name, so it can never change.
func TestChildNameIsFixed(t *testing.T) {
	if got := (Ref{KindService, "default", "ledger"}).ChildName(); got != "ts-ledger-6fa825d6" {
		t.Errorf("got %s", got)
	}
}

func TestAnyParentHasValidDistinctChildren(t *testing.T) {
	seen := map[string]Ref{}
	for _, name := range []string{"a", "1", "a.b", "a-b", strings.Repeat("a", 39) + ".b", strings.Repeat("a", 253), strings.Repeat("a", 252) + "b", strings.Repeat("a", 53) + "." + strings.Repeat("b", 60)} {
		for _, parent := range []Ref{{KindService, "shop", name}, {KindIngress, "shop", name}, {KindIngress, "depot", name}, {KindConnector, "", name}} {
			child := parent.Child("tailscale", parent.ChildName())
			problems := validation.IsDNS1035Label(child.Name)
			problems = append(problems, validation.IsDNS1123Label(DefaultHostname("shop", name))...)
			for _, value := range child.Labels {
				problems = append(problems, validation.IsValidLabelValue(value)...)
			}
			if back, ok := ParentOf(&child); len(problems) > 0 || len(child.Name) > 52 || !ok || back != parent {
				t.Errorf("%s: the child %s leads back to %s, with the problems %q", parent, child.Name, back, problems)
			}
			if other, taken := seen[child.Name]; taken {
				t.Errorf("%s and %s share %s", parent, other, child.Name)
			}
			seen[child.Name] = parent
		}
	}
}

func TestOwnerOfAMembersChildIsItsGroup(t *testing.T) {
	member := Ref{KindService, "shop", "ledger"}
	child := &metav1.ObjectMeta{Labels: member.Labels()} // as Tailscale's operator makes it
	if owner, _ := OwnerOf(child); owner != member {
		t.Errorf("alone, the owner is %s", owner)
	}
	child.Labels[LabelProxyGroup] = "out"
	if owner, _ := OwnerOf(child); owner != GroupRef("out") {
		t.Errorf("in a group, the owner is %s", owner)
	}
}
