exports.start = (args) => require(`${process.env.CORDON_DIST ?? "../dist"}/cli.cjs`).main(args);
