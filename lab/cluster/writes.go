package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
)

// AuditLog is the file in the lab's directory where the API server records
// what AuditPolicy selects: the writes of our operator and of Tailscale's.
const (
	AuditLog    = "operator-writes.log"
	AuditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: coordination.k8s.io}, {group: events.k8s.io}, {group: "", resources: [events]}]
  - level: Metadata
    users: ["system:serviceaccount:` + Namespace + `:` + Release + `", "system:serviceaccount:` + Namespace + `:operator"]
    verbs: [create, update, patch, delete, deletecollection]
`
)

// A Write is a request by an operator to change something other than a Lease or an Event.
type Write struct {
	Verb           string
	User           struct{ Username string }
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
}

// Ours reports whether the write is tailbridge's.
func (w Write) Ours() bool { return w.User.Username == "system:serviceaccount:"+Namespace+":"+Release }

func (w Write) String() string {
	object := w.ObjectRef
	return fmt.Sprintf("%s %s: %d", w.Verb, path.Join(object.Namespace, object.Resource, object.Name, object.Subresource), w.ResponseStatus.Code)
}

// Writes returns the operators' writes, including refused ones. It leaves out as many of the oldest as skip says.
func (l Layout) Writes(skip int) ([]Write, error) {
	log, err := os.ReadFile(l.Path(AuditLog))
	if err != nil {
		return nil, err
	}
	var writes []Write
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		if skip--; skip >= 0 {
			continue
		}
		var write Write
		if err := json.Unmarshal(line, &write); err != nil {
			return nil, err
		}
		writes = append(writes, write)
	}
	return writes, nil
}
