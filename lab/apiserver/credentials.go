package apiserver

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

func (s *Server) writeCredentials(url string) error {
	serviceIPs := []net.IP{net.ParseIP("10.96.0.1"), net.ParseIP("fd00:10:96::1")}
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", serviceIPs, []string{"localhost", "kubernetes.default.svc"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	s.Config = &rest.Config{Host: url, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: chain}, QPS: -1}
	s.Kubeconfig = s.path("kubeconfig")
	return errors.Join(
		os.WriteFile(s.path("ca.crt"), chain, 0o644),
		os.WriteFile(s.path("tls.key"), key, 0o600),
		os.WriteFile(s.path("service-account.key"), signingKey, 0o600),
		os.WriteFile(s.path("tokens.csv"), []byte(token+",admin,1,system:masters\n"), 0o600),
		WriteKubeconfig(s.Kubeconfig, s.Config),
	)
}

// ServiceAccountConfig returns a config that authenticates as an existing ServiceAccount.
func (s *Server) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	issued, err := s.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(s.Config)
	config.BearerToken = issued.Status.Token
	return config, nil
}

// WriteKubeconfig saves config's address, CA certificate and token as a kubeconfig file.
func WriteKubeconfig(path string, config *rest.Config) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path)
}
