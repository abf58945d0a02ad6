# Source code: kept verbatim, and spared the rules that were made for prose.
code: null
filters:
  spare_structure: false
  line: {enabled: false}
  document:
    min_words: 10
    min_mean_word_length: 1
    max_mean_word_length: 100
    min_letter_word_share: 0.25
    min_stop_word_share: 0
    max_bullet_share: 1
    max_ellipsis_share: 1
  profanity: {enabled: false}
masking:
  phone_regions: [US]
  phone: [phone, telephone, tel, fax, mobile]
  other_numbers: [version, v, release, section, rfc, oid, isbn, id, seed, build]
