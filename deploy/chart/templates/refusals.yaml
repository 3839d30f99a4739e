{{- $instead := "Create a ProxyGroup of type kube-apiserver instead, with apiServerProxyConfig.allowImpersonation=true for its auth mode" }}
{{- if ne (toString .Values.apiServerProxyConfig.mode) "false" }}
  {{- fail (printf "apiServerProxyConfig.mode asks for the in-process API server proxy, which tailbridge does not have. %s." $instead) }}
{{- end }}
{{- range .Values.operatorConfig.extraEnv }}
  {{- if and (has .name (list "APISERVER_PROXY" "AUTH_PROXY")) (not (has (.value | default "false" | toString | trim | lower) (list "" "false"))) }}
    {{- fail (printf "%s in operatorConfig.extraEnv asks for the in-process API server proxy, which tailbridge does not have. %s." .name $instead) }}
  {{- end }}
{{- end }}
{{- with .Values.operatorConfig.image }}
  {{- if eq (base (.repo | default .repository)) "k8s-operator" }}
    {{- fail "operatorConfig.image names Tailscale's operator. Set its repository to where you pushed tailbridge, and remove any repo, tag or digest of Tailscale's." }}
  {{- end }}
{{- end }}
{{- $oauth := .Values.oauth | default dict }}
{{- $credentials := include "tailbridge.credentials" . }}
{{- if and (eq $credentials "token") (not $oauth.clientId) }}
  {{- fail "oauth.audience needs oauth.clientId." }}
{{- end }}
{{- if and (eq $credentials "secret") (ne (empty $oauth.clientId) (empty $oauth.clientSecret)) }}
  {{- fail "Set both oauth.clientId and oauth.clientSecret, or neither if the Secret operator-oauth already holds them." }}
{{- end }}
