// Package leaveout keeps the scenarios that do not apply to a lab from being run, and says why.
package leaveout

import (
	"flag"
	"fmt"
	"strings"

	"github.com/tailbridge/tailbridge/lab/cluster"
)

var names []string

// Because skips the tests in scenarios, which is a list of names separated by spaces, and prints the reason.
// Call it in TestMain.
func Because(reason, scenarios string) {
	if names = append(names, strings.Fields(scenarios)...); cluster.Inside() {
		fmt.Printf("Not run, because %s:\n    %s\n", reason, strings.Join(strings.Fields(scenarios), "\n    "))
	}
	if err := flag.Set("test.skip", "^("+strings.Join(names, "|")+")$"); err != nil {
		panic(err)
	}
}
