package monitoring

import (
	"encoding/json"
	"net"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// targets lists the Pods that have prometheus.io annotations, for Prometheus'
// HTTP service discovery. Debian builds it without its Kubernetes client.
type targets struct{ client kubernetes.Interface }

type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

func (t targets) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	pods, err := t.client.CoreV1().Pods("").List(request.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	groups := []targetGroup{}
	for _, pod := range pods.Items {
		if pod.Annotations["prometheus.io/scrape"] == "true" && pod.Status.PodIP != "" {
			address := net.JoinHostPort(pod.Status.PodIP, pod.Annotations["prometheus.io/port"])
			groups = append(groups, targetGroup{[]string{address}, map[string]string{"pod": pod.Name}})
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(groups) // Prometheus asks again
}
