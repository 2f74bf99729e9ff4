plugins: {rsi: ../../../../examples/rsi.py:Rsi, surge: ../../../../examples/volume_surge.py:VolumeSurge}
rule: {entry: rsi, options: {period: 5}, stop_loss: 0.03}
exit: {kind: triangle}
strategies:
  faster: {rule.options.buy_below: 40, guard.enabled: false}
  usual: {rule.entry: threshold, exit.kind: default, model.features: [surge]}
