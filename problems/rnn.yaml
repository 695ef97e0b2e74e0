driver: rnn
description: Recurrent layers of speech and translation models, for one sequence; add --mb 64
options: {tag: abc, mb: 1}
problems:
  - {name: voice_activity, desc: t32sic128, options: {alg: VANILLA_LSTM}}
  - {name: noise_suppression, desc: t100sic256slc256, options: {alg: LBR_GRU}}
  - {name: text_lines, desc: t32sic256slc512, options: {alg: VANILLA_LSTM, direction: concat}}
  - {name: speech_encoder, desc: t50sic512slc80, options: {alg: VANILLA_LSTM, direction: concat}}
  - {name: speech_predictor, desc: l2t20sic320, options: {alg: VANILLA_LSTM}}
  - {name: deep_speech, desc: t50sic800, options: {alg: LBR_GRU, direction: sum}}
  - {name: speech_rnn, desc: t50sic512, options: {alg: VANILLA_RNN, activation: TANH}}
  - {name: projected, desc: t30sic256dhc1024dic256, options: {alg: VANILLA_LSTM, with-projection: true}}
  - {name: translation_encoder, desc: t25sic1024, options: {alg: VANILLA_LSTM}}
  - {name: translation_gru, desc: t25sic512, options: {alg: VANILLA_GRU}}
