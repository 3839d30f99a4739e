package scenario

import (
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
)

// AwaitEvent waits for a warning about the object, with each of parts in its reason or message.
func (o *Object) AwaitEvent(parts ...string) {
	o.s.Helper()
	selector := "type=Warning,involvedObject.uid=" + o.Field(".metadata.uid")
	o.s.Eventually(o.String()+" has a warning", func() error {
		events, err := o.s.Lab.Client.CoreV1().Events(o.Namespace).List(o.s.Ctx, metav1.ListOptions{FieldSelector: selector})
		if err != nil {
			return err
		}
		var text strings.Builder
		for _, event := range events.Items {
			fmt.Fprintf(&text, "%s: %s; ", event.Reason, event.Message)
		}
		return Contains(text.String(), parts...)
	})
}

// AwaitNoCondition waits until the object lacks a condition.
func (o *Object) AwaitNoCondition(kind string) {
	o.s.Helper()
	o.s.Eventually(o.String()+" has no "+kind, func() error {
		if condition, err := o.Condition(kind); !errors.Is(err, errNoCondition) {
			return errors.Join(err, fmt.Errorf("it is %s: %s", condition.Status, condition.Message))
		}
		return nil
	})
}

// AwaitReleased waits until a parent that no longer asks for a proxy has no
// children, no finalizer and none of these devices.
func (o *Object) AwaitReleased(devices ...string) {
	o.s.Helper()
	o.AwaitField(".metadata.finalizers", "")
	// The operator removes its finalizer only after the devices and Pods are gone, so these checks need no wait.
	for _, device := range devices {
		o.s.Must(o.s.NoDevice(device)())
	}
	o.s.Must(Equal(len(o.Pods()), 0))
	o.AwaitNoChildren()
}

// CheckConfined tries to read every Secret in the operator's namespace with the token of a parent's first Pod.
// Only the parent's own Secrets may be readable. The refused Secrets must include the OAuth Secret and another
// proxy's Secret.
func (o *Object) CheckConfined() {
	o.s.Helper()
	secrets := o.s.clientOf(o.Pods()[0]).CoreV1().Secrets(cluster.Namespace)
	if _, err := secrets.List(o.s.Ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		o.s.Errorf("the proxy of %s listed Secrets: %v", o, err)
	}
	all, err := o.s.Lab.Client.CoreV1().Secrets(cluster.Namespace).List(o.s.Ctx, metav1.ListOptions{})
	o.s.Must(err)
	var readOwn, refusedOAuth, refusedProxy bool
	for _, secret := range all.Items {
		_, err := secrets.Get(o.s.Ctx, secret.Name, metav1.GetOptions{})
		switch parent, isProxy := api.ParentOf(&secret); {
		case parent == o.Ref():
			readOwn = readOwn || err == nil
		case apierrors.IsForbidden(err):
			refusedOAuth, refusedProxy = refusedOAuth || secret.Name == "operator-oauth", refusedProxy || isProxy
		default:
			o.s.Errorf("the proxy of %s was not refused the Secret %s: %v", o, secret.Name, err)
		}
	}
	if !readOwn || !refusedOAuth || !refusedProxy {
		o.s.Errorf("the proxy of %s: read its own Secret: %t, was refused the OAuth Secret: %t, and another proxy's: %t", o, readOwn, refusedOAuth, refusedProxy)
	}
}

func (s *Scenario) clientOf(pod corev1.Pod) kubernetes.Interface {
	s.Helper()
	token, err := s.Lab.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(s.Ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.Must(err)
	config := rest.CopyConfig(s.Lab.Config)
	config.BearerToken = token.Status.Token
	client, err := kubernetes.NewForConfig(config)
	s.Must(err)
	return client
}
