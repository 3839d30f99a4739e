package api

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reasons in AnnotationStaticEndpointsFault.
const (
	ReasonPortsExhausted = "PortsExhausted"
	ReasonNoUsableNode   = "NoUsableNode"
	ReasonNodePortFailed = "NodePortFailed"
)

// NodePortServiceName names the Service that leads from a NodePort to one replica of a StatefulSet.
func NodePortServiceName(statefulSet string, ordinal int) string {
	name := statefulSet + "-" + strconv.Itoa(ordinal) + "-nodeport"
	// Unlike a StatefulSet's, a Service's name begins with a letter.
	if name[0] <= '9' {
		name = "ts-" + name
	}
	return LabelValue(name)
}

// IsReady reports whether the class, as it is now written, has been found valid.
func (c *ProxyClass) IsReady() bool {
	ready := meta.FindStatusCondition(c.Status.Conditions, ConditionProxyClassReady)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == c.Generation
}
