"""The smallest callback table that trains a Go policy."""

import framework as rl
from bundles.go import build_policy_model
from forward_models import IndexedDataset
from forward_models.go import FMGo

opt = rl.parse_options(datasource="moyo_sample")
model, crits = build_policy_model(opt)
agent = rl.Agent(bundle=rl.Bundle(models={"policy": model}, crits=crits), opt=opt)

callbacks = {
    "forward_model_init": lambda partition: IndexedDataset(
        fields=[f"{opt.datasource}_{partition}"], path=opt.dataset_dir
    ),
    "forward_model_generator": lambda dataset, partition: FMGo(dataset, partition, opt),
    "onSample": lambda state: print(state.signature, state.sample["ply"].max()),
}
state = rl.run_rl(agent, callbacks, opt)
