package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/lab/process"
)

func TestMakeSaysAtOnceWhatTheLabNeeds(t *testing.T) {
	for _, machine := range []struct{ system, user string }{{"Darwin", "0"}, {"Linux", "1000"}} {
		path := t.TempDir()
		script := func(name, text string) error {
			return process.WriteExecutable(path+"/"+name, []byte("#!/bin/sh\n"+text))
		}
		if err := errors.Join(script("uname", "echo "+machine.system), script("id", "echo "+machine.user), script("go", "echo compiling; exit 1")); err != nil {
			t.Fatal(err)
		}
		for _, target := range []string{"demo", "lab", "e2e", "bench"} {
			cmd := exec.Command("make", "-C", "../../..", target)
			cmd.Env = []string{"PATH=" + path + ":" + os.Getenv("PATH")}
			output, err := cmd.CombinedOutput()
			if text := string(output); err == nil || strings.Contains(text, "compiling\n") || !strings.Contains(text, `"PATH=$PATH" make `+target) || !strings.Contains(text, "make test") {
				t.Errorf("make %s on %v: %v\n%s", target, machine, err, text)
			}
		}
	}
}
