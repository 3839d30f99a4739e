# Targets that generate and package. The Makefile includes this file.

.PHONY: generate

generate: ## Rewrite every generated file
	go tool controller-gen object crd paths=./api output:crd:dir=deploy/crds
