// Tool prints the path of each named program, fetching it first if need be.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/tailbridge/tailbridge/lab/tools"
)

func main() {
	for _, name := range os.Args[1:] {
		path, err := tools.Find(context.Background(), name)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
