package tailnet

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Client is an OAuth client or a federated identity.
type Client struct {
	ID string
	// Secret is the OAuth secret. For a federated identity it is the only JWT
	// to accept, and if it is empty any that has not expired will do.
	Secret    string
	Federated bool
	// Tags are the tags that the client owns. If it is empty, the client owns every tag except [UnownedTag]. A
	// policy file further limits the client to tag:k8s-operator, which every client has, and the tags that
	// tag:k8s-operator owns.
	Tags []string
	// Scopes are those of docs/install.md if none are listed.
	Scopes []string
}

const clientTag = "tag:k8s-operator"

var defaultScopes = []string{"auth_keys", "devices:core", "services"}

// scopeOf has the narrowest scope that allows each call. A scope includes its own ":read".
var scopeOf = map[Op]string{
	OpCreateKey: "auth_keys", OpRevokeKey: "auth_keys", OpGetKey: "auth_keys:read", OpListKeys: "auth_keys:read",
	OpGetDevice: "devices:core:read", OpListDevices: "devices:core:read", OpDeleteDevice: "devices:core", OpSetTags: "devices:core",
	OpGetService: "services:read", OpListServices: "services:read", OpPutService: "services", OpDeleteService: "services",
}

func (c Client) scopes() []string {
	if len(c.Scopes) == 0 {
		return defaultScopes
	}
	return c.Scopes
}

func (c Client) checkScope(op Op) error {
	switch needed := scopeOf[op]; {
	case slices.ContainsFunc(c.scopes(), func(scope string) bool {
		return scope == needed || scope+":read" == needed || scope == "all" || scope == "all:read" && strings.HasSuffix(needed, ":read")
	}):
		return nil
	case strings.HasPrefix(needed, "services"): // as users of the hosted service report it
		return &refusal{http.StatusNotFound, "not found"}
	}
	return &refusal{http.StatusForbidden, "calling actor does not have enough permissions to perform this function"}
}

var tagName = regexp.MustCompile(`^tag:[a-zA-Z][a-zA-Z0-9-]*$`)

func (r *Registry) checkOwns(c Client, tags []string) error {
	if len(tags) == 0 {
		return badRequest("tags are required")
	}
	for _, tag := range tags {
		if !tagName.MatchString(tag) || tag == UnownedTag || (len(c.Tags) > 0 && !slices.Contains(c.Tags, tag)) || !r.file.MayAssign(clientTag, tag) {
			return badRequest("requested tags [%s] are invalid or not permitted", tag)
		}
	}
	return nil
}

func (r *Registry) putClient(client Client) {
	r.clients[client.ID] = client
	maps.DeleteFunc(r.tokens, func(_, id string) bool { return id == client.ID })
}

type tokenAnswer struct {
	AccessToken string `json:"access_token"`
	TokenType   string `json:"token_type"`
	ExpiresIn   int    `json:"expires_in"`
	Scope       string `json:"scope"`
}

func (r *Registry) serveToken(w http.ResponseWriter, request *http.Request) {
	id, secret, basic := request.BasicAuth()
	if !basic {
		id, secret = request.PostFormValue("client_id"), request.PostFormValue("client_secret")
	}
	grant := request.PostFormValue("grant_type")
	r.grantToken(w, request, id, func(c Client) bool {
		return !c.Federated && secret == c.Secret && grant == "client_credentials"
	})
}

func (r *Registry) serveTokenExchange(w http.ResponseWriter, request *http.Request) {
	jwt := request.PostFormValue("jwt")
	r.grantToken(w, request, request.PostFormValue("client_id"), func(c Client) bool {
		return c.Federated && current(jwt) && (c.Secret == "" || c.Secret == jwt)
	})
}

func (r *Registry) grantToken(w http.ResponseWriter, request *http.Request, id string, proven func(Client) bool) {
	answer(r, w, request, "", func() (Call, func() (tokenAnswer, error)) {
		return Call{Op: OpToken, Client: id}, func() (tokenAnswer, error) {
			if client, ok := r.clients[id]; !ok || !proven(client) {
				return tokenAnswer{}, &refusal{http.StatusUnauthorized, "invalid client credentials"}
			}
			token := "tskey-api-" + rand.Text()
			r.tokens[token] = id
			return tokenAnswer{token, "Bearer", 3600, strings.Join(r.clients[id].scopes(), " ")}, nil
		}
	})
}

// current reports whether jwt is one that has not expired. Its signature is not checked.
func current(jwt string) bool {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	var claims struct{ Exp int64 }
	return err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > time.Now().Unix()
}
