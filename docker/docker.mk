COMPOSE ?= docker compose

.PHONY: up up-node check-compose check-images check-lowest

# Train in one container against another, then take both down whatever came of it.
train_in = $(COMPOSE) --profile node build $(1)simulator $(1)learner \
	&& $(COMPOSE) --profile node run --rm $(1)learner; \
	status=$$?; $(COMPOSE) --profile node down; exit $$status

up:  ## Train in containers and leave a run in runs/. Try: make up TRAIN=cartpole REPLICAS=2
	$(call train_in,)

up-node:  ## The same, against the Node.js example
	$(call train_in,node-)

check-compose:  ## Validate compose.yaml
	$(COMPOSE) --profile node config --quiet

check-images:  ## Build and run the images, as root, with buildah, debootstrap and micromamba
	nice docker/check-images.sh

check-lowest: | $(HAS)-uv  ## Train with the lowest, then the newest, libraries allowed
	docker/check-lowest.sh
