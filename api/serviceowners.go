package api

import (
	"encoding/json"
	"slices"
)

// ServiceOwner is one entry under ServiceOwnersKey, in the form that Tailscale's operator uses.
type ServiceOwner struct {
	OperatorID string `json:"operatorID,omitempty"`
	// Resource is set where the Service belongs to one ProxyGroup and cannot be shared.
	Resource *OwningResource `json:"resource,omitempty"`
}

// OwningResource names the ProxyGroup of a ServiceOwner.
type OwningResource struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	UID  string `json:"uid,omitempty"`
}

// ServiceOwners lists the installations that use a Tailscale Service.
type ServiceOwners []ServiceOwner

type ownersAnnotation struct {
	OwnerRefs ServiceOwners `json:"ownerRefs"`
}

// ServiceOwnersOf reads a Tailscale Service's annotations. A missing or damaged entry names no owner.
func ServiceOwnersOf(annotations map[string]string) ServiceOwners {
	var parsed ownersAnnotation
	if json.Unmarshal([]byte(annotations[ServiceOwnersKey]), &parsed) != nil {
		return nil
	}
	return parsed.OwnerRefs
}

// Has reports whether an installation is among the owners.
func (o ServiceOwners) Has(operatorID string) bool {
	return operatorID != "" && len(o.Without(operatorID)) < len(o)
}

// Without returns the other installations' entries.
func (o ServiceOwners) Without(operatorID string) ServiceOwners {
	return slices.DeleteFunc(slices.Clone(o), func(owner ServiceOwner) bool { return owner.OperatorID == operatorID })
}

// String is the value of ServiceOwnersKey.
func (o ServiceOwners) String() string {
	text, _ := json.Marshal(ownersAnnotation{o}) // strings always encode
	return string(text)
}
