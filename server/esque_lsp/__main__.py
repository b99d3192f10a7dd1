from esque_lsp import main

main()
